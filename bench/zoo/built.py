"""Language models as onnxruntime-genai's builder makes them for the CPU, by default in 4 bits."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from zoo.cache import cached_folder
from zoo.genai_builder import GENAI_VERSION, builder_python
from zoo.hub import HubFile
from zoo.inputs.text import SMOLLM2
from zoo.process import run_step

SMOLLM2_TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "generation_config.json")


@dataclass(frozen=True)
class Built:
    name: str
    #: Gives a folder in transformers' format.
    checkpoint: Callable[[], Path]
    needs_export = True

    def path(self) -> Path:
        """The model, beside its weights, its tokenizer and genai_config.json."""
        return cached_folder(f"built/{self.name}", [GENAI_VERSION], self._build) / "model.onnx"

    def _build(self, folder: Path) -> None:
        builder: list[str | Path] = [builder_python(), "-m", "onnxruntime_genai.models.builder"]
        variables = {"PYTHONPATH": "", "PYTHONNOUSERSITE": "1", "ORT_DISABLE_TELEMETRY": "1"}
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            places: list[str | Path] = ["-i", self.checkpoint(), "-o", folder, "-c", scratch]
            run_step(f"Building {self.name}", [*builder, *places, "-p", "int4", "-e", "cpu"], variables)


def smollm2_checkpoint() -> Path:
    paths = [
        HubFile(SMOLLM2, name).path() for name in ("config.json", "model.safetensors", *SMOLLM2_TOKENIZER)
    ]
    return paths[0].parent


SMOLLM2_INT4 = Built("smollm2-int4", smollm2_checkpoint)
