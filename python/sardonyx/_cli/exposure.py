"""Copies of a model that give an inner value as an output. Needs the onnx package."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import onnx

from sardonyx._external_data import external_data_files


class ExposableModel:
    def __init__(self, path: Path, scratch: Path) -> None:
        self._model = onnx.load(path, format="protobuf", load_external_data=False)
        self._copy = scratch / "exposed.onnx"
        # Runtimes refuse links that lead out of the model's folder.
        for location in external_data_files(path):
            (scratch / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path.parent / location, scratch / location)
        self.producers = {name: node for node in self._model.graph.node for name in node.output if name}
        self.parents = {name: list(_values_read(node)) for name, node in self.producers.items()}

    def exposing(self, name: str) -> tuple[Path, int]:
        """Gives a file that is valid until the next call, and the value's position among its outputs."""
        outputs = self._model.graph.output
        names = [output.name for output in outputs]
        if name not in names:
            outputs.add().name = name
        self._copy.write_bytes(self._model.SerializeToString())
        del outputs[len(names) :]
        return self._copy, [*names, name].index(name)


def _values_read(node: onnx.NodeProto) -> Iterator[str]:
    """Includes what the node's subgraphs capture."""
    yield from node.input
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (output.name for output in graph.output)
            for inner in graph.node:
                yield from _values_read(inner)
