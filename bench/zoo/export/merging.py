"""Joins two models under one If."""

import hashlib
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


def merge_branches(
    condition: str, if_true: onnx.ModelProto, if_false: onnx.ModelProto, placeholder: NDArray[Any]
) -> onnx.ModelProto:
    """A model with the inputs of both and the outputs of `if_false`, whose branches share their weights.

    Where `if_true` lacks an output, it returns `placeholder`.
    """
    inputs = {value.name: value for model in (if_false, if_true) for value in model.graph.input}
    outputs = list(if_false.graph.output)
    produced = {value.name for value in if_true.graph.output}
    for output in outputs:
        if output.name not in produced:
            value = numpy_helper.from_array(placeholder)
            if_true.graph.node.append(helper.make_node("Constant", [], [output.name], value=value))

    weights: dict[bytes, onnx.TensorProto] = {}
    branches: dict[str, Any] = {
        name: _branch(name, model.graph, outputs, weights)
        for name, model in (("then_branch", if_true), ("else_branch", if_false))
    }
    node = helper.make_node("If", [condition], [output.name for output in outputs], **branches)
    flag = helper.make_tensor_value_info(condition, onnx.TensorProto.BOOL, [1])
    graph = helper.make_graph([node], "merged", [*inputs.values(), flag], outputs, list(weights.values()))
    return helper.make_model(graph, opset_imports=if_false.opset_import, ir_version=if_false.ir_version)


def _branch(
    name: str,
    graph: onnx.GraphProto,
    outputs: list[onnx.ValueInfoProto],
    weights: dict[bytes, onnx.TensorProto],
) -> onnx.GraphProto:
    """`graph` with its values renamed apart, its inputs captured, and its weights moved to `weights`."""
    renamed = {value: f"{name}/{value}" for node in graph.node for value in node.output if value}
    for weight in graph.initializer:
        original = weight.name
        weight.name = ""
        digest = hashlib.sha256(weight.SerializeToString()).digest()
        weight.name = f"{name}/{original}"
        renamed[original] = weights.setdefault(digest, weight).name
    for node in graph.node:
        node.input[:] = [renamed.get(value, value) for value in node.input]
        node.output[:] = [renamed.get(value, value) for value in node.output]
    results = [
        helper.make_tensor_value_info(renamed[output.name], output.type.tensor_type.elem_type, None)
        for output in outputs
    ]
    return helper.make_graph(graph.node, name, [], results)
