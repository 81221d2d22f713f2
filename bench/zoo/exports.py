"""Models made by the scripts in `zoo.export`, which run in a conda-forge environment of their own."""

from dataclasses import dataclass
from pathlib import Path

from zoo.cache import cache_root, cached, cached_folder
from zoo.conda import create_environment
from zoo.process import run_step
from zoo.workload import Source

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
    prefix = cached_folder("export-env", PACKAGES, lambda prefix: create_environment(prefix, PACKAGES))
    return prefix / "bin" / "python"
