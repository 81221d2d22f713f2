"""`make reduced`: builds the engine for some models or a config, proves it, and installs it in a folder."""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from reduction.targets import TARGETS, Target

CONFIG_NAME = "operators.config"
USAGE = (
    "Usage: make reduced MODELS=PATH OUT=DIR, with CONFIG=FILE in place of MODELS or beside it, and with "
    "TARGET=web for the browser."
)


def paths_in(text: str) -> list[str]:
    """One path, which may hold blanks, or several between blanks."""
    return [text] if text and Path(text).exists() else shlex.split(text)


def publish(draft: Path, out: Path) -> None:
    """Moves each file over its namesake, and leaves whatever else is in `out`."""
    for file in sorted(draft.rglob("*")):
        if not file.is_dir():
            target = out / file.relative_to(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


def make(
    target: Target, model_paths: list[str], config: Path | None, out: Path, definitions: list[str]
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as scratch:
        draft = Path(scratch)
        if model_paths:
            # These need the full build, which a config alone does without.
            from reduction.proof import prove, working_feed
            from sardonyx._cli.model_files import is_ort_format
            from sardonyx._cli.ops import config_for, find_models

            models = find_models(model_paths)
            if any(map(is_ort_format, models)):
                definitions = ["-DSARDONYX_ORT_FORMAT=ON", *definitions]
            text = config_for(models, [config] if config else []).text()
            target.folder.mkdir(parents=True, exist_ok=True)
            config = target.folder / CONFIG_NAME
            config.write_text(text)
            # Before the build, which takes minutes.
            feeds = {model: working_feed(model) for model in models}
        assert config is not None
        target.build(config, definitions)
        target.install(draft)
        shutil.copyfile(config, draft / CONFIG_NAME)
        if model_paths:
            prove(feeds, target.programs(draft))
        publish(draft, out)
    for name in target.binaries:
        print(f"{out / name}: {(out / name).stat().st_size:,} bytes")


def main() -> int:
    # Make hands its variables over in the environment, where no shell has to read them.
    models, config, out, options = (
        os.environ.get(name, "") for name in ("MODELS", "CONFIG", "OUT", "OPTIONS")
    )
    target = TARGETS.get(os.environ.get("SARDONYX_REDUCED_TARGET") or "library")
    if target is None or not out or not (models or config):
        sys.exit(USAGE)

    def command() -> None:
        config_path = Path(config).expanduser().absolute() if config else None
        make(target, paths_in(models), config_path, Path(out).expanduser().absolute(), shlex.split(options))

    if models:
        from sardonyx._cli.terminal import report_failure

        return report_failure(command)
    try:
        command()
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
