"""`sardonyx ops`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from sardonyx import _native
from sardonyx._cli.model_files import locate_model
from sardonyx._cli.output_files import replacing
from sardonyx._cli.terminal import CommandError
from sardonyx._operator_config import (
    DEFAULT_DOMAIN,
    ConfigError,
    Operator,
    OperatorConfig,
    read_config,
    require_known,
)


def ops(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Models, or folders to search for them.", show_default=False),
    ] = None,
    configs: Annotated[
        list[Path] | None, typer.Option("--config", metavar="FILE", help="A config to merge in. Repeatable.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, and not to the terminal."),
    ] = None,
) -> None:
    """List the operators that models need, as the config of a reduced build."""
    if not paths and not configs:
        raise CommandError("Give a model, a folder of models, or --config FILE.")
    text = config_for(find_models(paths or ()), configs or ()).text()
    if output is None:
        print(text, end="")
        return
    with replacing(output) as file:
        file.write(text.encode())


def find_models(paths: Iterable[str]) -> list[Path]:
    models = []
    for path in map(locate_model, paths):
        if not path.exists():
            raise CommandError(f"{path} does not exist.")
        found = _models_under(path) if path.is_dir() else [path]
        if not found:
            raise CommandError(f"There is no .onnx or .ort file in {path} or its subfolders.")
        models += found
    return models


def _models_under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise error

    models: list[Path] = []
    visited: set[Path] = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if Path(parent).resolve() in visited:
            folders.clear()
            continue
        visited.add(Path(parent).resolve())
        # macOS leaves a "._" file of metadata beside each file on foreign disks and in archives.
        models += [
            Path(parent, name)
            for name in files
            if name.lower().endswith((".onnx", ".ort")) and name[:2] != "._"
        ]
    return sorted(models)


def config_for(models: Iterable[Path], configs: Iterable[Path]) -> OperatorConfig:
    known = {Operator(domain or DEFAULT_DOMAIN, name) for domain, name in _native.operator_names()}
    merged = OperatorConfig()
    for model in models:
        for use in _native.summarize_model(model)["operators"]:
            operator = Operator(use["domain"], use["name"])
            try:
                require_known(operator, known)
            except ConfigError as error:
                raise CommandError(f"{model}: {error}") from None
            if use["opset"] < 1 or not use["supported"]:
                raise CommandError(
                    f"{model}: Sardonyx cannot run {operator.name} at opset {use['opset']} of "
                    f"{operator.domain}. Export the model again, or convert it with onnx.version_converter."
                )
            merged.add(operator, use["opset"])
    try:
        for path in configs:
            merged.merge(read_config(path, known))
    except ConfigError as error:
        raise CommandError(str(error)) from None
    return merged
