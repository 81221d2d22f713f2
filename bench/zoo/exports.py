"""Models made by the scripts in `zoo.export`, which run in a conda-forge environment of their own."""

import fcntl
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from zoo.cache import ZooError, cache_root, cached
from zoo.process import run_step
from zoo.workload import Source

# conda-forge has a small CPU build of PyTorch; pip's default build brings gigabytes of CUDA.
PACKAGES = (
    "python=3.12",
    "pytorch-cpu=2.10",
    "torchvision=0.25",
    "timm=1.0",
    "transformers=4.57",
    "onnx=1.21",
    "onnxscript=0.5",
    "onnxruntime=1.24",
    "scikit-learn=1.9",
    "skl2onnx=1.20",
    "pip",
    "sympy",
)


@dataclass(frozen=True)
class Export:
    """The file that `recipe`, a `module.function` of `zoo.export`, writes.

    The function is called with the path to write, then with the path of `original` if there is one.
    """

    recipe: str
    original: Source | None = None
    needs_export = True

    def path(self) -> Path:
        return cached(f"exports/{self.recipe.partition('.')[2].replace('_', '-')}.onnx", self._export)

    def _export(self, draft: Path) -> None:
        originals = [self.original.path()] if self.original else []
        variables = {
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "PYTHONNOUSERSITE": "1",
            "HF_HUB_CACHE": str(cache_root() / "checkpoints"),
            "ORT_DISABLE_TELEMETRY": "1",
        }
        command: list[str | Path] = [export_python(), "-m", "zoo.export", self.recipe, draft, *originals]
        run_step(f"Exporting {draft.name}", command, variables)


def export_python() -> Path:
    """The export environment's interpreter. Changing `PACKAGES` makes a new environment."""
    digest = hashlib.sha256(" ".join(PACKAGES).encode()).hexdigest()[:8]
    prefix = cache_root() / f"export-env-{digest}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # An environment cannot be renamed into place, so a lock and a marker stand in for an atomic write.
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        marker = prefix / ".complete"
        if not marker.exists():
            _create_environment(prefix)
            marker.touch()
    return prefix / "bin" / "python"


def _create_environment(prefix: Path) -> None:
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        raise ZooError(
            "This model is exported with PyTorch, which the zoo installs with micromamba, and micromamba is "
            "not on PATH. Install it (`brew install micromamba`, or see the Mamba project's installation "
            "guide) and try again."
        )
    shutil.rmtree(prefix, ignore_errors=True)
    options = ["--yes", f"--prefix={prefix}", "--override-channels", "--channel=conda-forge"]
    run_step(f"Installing PyTorch in {prefix}", [micromamba, "create", *options, *PACKAGES])
