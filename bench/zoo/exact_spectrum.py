"""Takes ONNX Runtime's rounding noise out of the bins of an STFT that are real by definition."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.cache import cached
from zoo.workload import Source


@dataclass(frozen=True)
class WithExactSpectrum:
    """The model, with the imaginary parts of its STFT's first and last bins multiplied by zero.

    For a real signal and an even frame they are zero, and Sardonyx gives zero. ONNX Runtime gives about
    1e-8 of either sign, and a model that takes the phase of a negative bin turns that sign into +pi or -pi.
    """

    name: str
    original: Source
    bins: int

    @property
    def needs_export(self) -> bool:
        return self.original.needs_export

    def path(self) -> Path:
        return cached(f"edited/{self.name}.onnx", self._write)

    def _write(self, path: Path) -> None:
        import onnx

        model = onnx.load(self.original.path())
        mask = np.ones((self.bins, 2), np.float32)
        mask[[0, -1], 1] = 0
        model.graph.initializer.append(onnx.numpy_helper.from_array(mask, "real_bins"))
        ((position, stft),) = ((i, node) for i, node in enumerate(model.graph.node) if node.op_type == "STFT")
        spectrum, stft.output[0] = stft.output[0], "noisy_spectrum"
        product = onnx.helper.make_node("Mul", ["noisy_spectrum", "real_bins"], [spectrum])
        model.graph.node.insert(position + 1, product)
        onnx.save(model, path)
