"""A case is one node. An operand may be another node, for the few patterns that count as one operator."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from operators.operands import Array, Operand, const, given
from sardonyx._measure.agreement import DEFAULT_TOLERANCE

#: None is left out. A float is a float32 constant, and an int or a list of them an int64 one.
Input: TypeAlias = "Operand | Case | float | list[int] | list[float] | np.generic | None"

_DOMAINS = {"": "", "ms": "com.microsoft", "ml": "ai.onnx.ml"}
_LONGEST_SHOWN = 32


@dataclass(frozen=True, eq=False)
class Case:
    #: Such as Conv, ms.FastGelu or ml.Scaler.
    operator: str
    inputs: tuple[Input, ...]
    attributes: dict[str, Any]
    outputs: int
    opset: int
    tolerance: float
    note: str

    def __str__(self) -> str:
        """Names the case. Long attributes are left out; `note` tells apart cases that differ only there."""
        settings = (
            f"{name}={value}".replace(", ", ",")
            for name, value in self.attributes.items()
            if isinstance(value, int | float | str) or (isinstance(value, list) and len(value) <= 8)
        )
        parts = ["-" if each is None else str(each).replace(", ", ",") for each in self.inputs]
        parts += [each for each in settings if len(each) <= _LONGEST_SHOWN]
        return f"{self.operator}({' '.join(parts)}){f', {self.note}' if self.note else ''}"

    def build(self) -> tuple[bytes, dict[str, Array]]:
        """The model and its feed."""
        builder = _Builder()
        outputs = [helper.make_empty_tensor_value_info(name) for name in builder.add_node(self)]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in builder.feed.items()
        ]
        graph = helper.make_graph(builder.nodes, "case", inputs, outputs, builder.constants)
        versions = {"": self.opset, "com.microsoft": 1, "ai.onnx.ml": 3}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), builder.feed


def op(
    operator: str,
    *inputs: Input,
    outputs: int = 1,
    opset: int = 21,
    tolerance: float = DEFAULT_TOLERANCE,
    note: str = "",
    **attributes: Any,
) -> Case:
    return Case(operator, inputs, attributes, outputs, opset, tolerance, note)


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.feed: dict[str, Array] = {}
        self._names: dict[Operand | Case, str] = {}
        self._rng = np.random.default_rng(0)

    def add_node(self, case: Case) -> list[str]:
        inputs = [self._name_of(each) for each in case.inputs]
        outputs = [f"node{len(self.nodes)}_{i}" for i in range(case.outputs)]
        domain, _, name = case.operator.rpartition(".")
        attributes = {key: value() if callable(value) else value for key, value in case.attributes.items()}
        self.nodes.append(helper.make_node(name, inputs, outputs, domain=_DOMAINS[domain], **attributes))
        return outputs

    def _name_of(self, value: Input) -> str:
        if value is None:
            return ""
        if not isinstance(value, Operand | Case):
            dtype = np.asarray(value).dtype
            is_plain_float = dtype == np.float64 and not isinstance(value, np.generic)
            value = const(given(value, np.float32 if is_plain_float else dtype))
        if value not in self._names:
            self._names[value] = self.add_node(value)[0] if isinstance(value, Case) else self._add(value)
        return self._names[value]

    def _add(self, operand: Operand) -> str:
        name, array = f"operand{len(self._names)}", operand.make(self._rng)
        if operand.is_constant:
            self.constants.append(numpy_helper.from_array(array, name))
        else:
            self.feed[name] = array
        return name
