"""Copies of a model that give an inner value as an output. Needs the onnx package."""

import graphlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import onnx

from sardonyx import GraphOptimizationLevel, InferenceSession, SessionOptions
from sardonyx._cli.model_files import is_ort_format
from sardonyx._external_data import external_data_files
from sardonyx._operator_config import BLOCKED


class ExposableModel:
    def __init__(self, path: Path, scratch: Path) -> None:
        self._copy = scratch / "exposed.onnx"
        readable = _saved_as_onnx(path, self._copy) if is_ort_format(path) else path
        self._model = onnx.load(readable, format="protobuf", load_external_data=False)
        # Runtimes refuse links that lead out of the model's folder.
        for location in external_data_files(path):
            (scratch / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path.parent / location, scratch / location)
        self.producers = {name: node for node in self._model.graph.node for name in node.output if name}
        self.parents = _parents_of(self.producers)

    def exposing(self, name: str) -> tuple[Path, int]:
        """Gives a file that is valid until the next call, and the value's position among its outputs."""
        outputs = self._model.graph.output
        names = [output.name for output in outputs]
        if name not in names:
            outputs.add().name = name
        self._copy.write_bytes(self._model.SerializeToString())
        del outputs[len(names) :]
        return self._copy, [*names, name].index(name)


def _saved_as_onnx(model: Path, path: Path) -> Path:
    options = SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(path)
    InferenceSession(model, options)
    return path


def _parents_of(producers: dict[str, onnx.NodeProto]) -> dict[str, list[str]]:
    """In running order. Leads past the images whose channels are in blocks, which cannot be outputs."""
    read = {name: list(_values_read(node)) for name, node in producers.items()}
    # ONNX Runtime appends the nodes that it adds, but values of subgraphs may reuse later names.
    is_in_order = all(node.domain != BLOCKED for node in producers.values())
    parents: dict[str, list[str]] = {}
    behind_blocked: dict[str, list[str]] = {}
    for name in read if is_in_order else graphlib.TopologicalSorter(read).static_order():
        if node := producers.get(name):
            reads_blocked = node.domain == BLOCKED or any(each in behind_blocked for each in read[name])
            sources = (source for each in read[name] for source in behind_blocked.get(each, [each]))
            is_blocked = reads_blocked and node.op_type != "ReorderOutput"
            (behind_blocked if is_blocked else parents)[name] = list(dict.fromkeys(sources))
    return parents


def _values_read(node: onnx.NodeProto) -> Iterator[str]:
    """Includes what the node's subgraphs capture."""
    yield from node.input
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (output.name for output in graph.output)
            for inner in graph.node:
                yield from _values_read(inner)
