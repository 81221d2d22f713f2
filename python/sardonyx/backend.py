"""Sardonyx as an `onnx.backend`. Needs the `onnx` package."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from sardonyx._session import InferenceSession

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _PreparedModel(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._outputs = namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the model's order, or the only input."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            declared = self._session.get_inputs() + self._session.get_overridable_initializers()
            if len(values) > len(declared):
                raise ValueError(f"The model has {len(declared)} inputs; got {len(values)}.")
            inputs = {info.name: value for info, value in zip(declared, values, strict=False)}
        return self._outputs(*self._session.run(None, inputs, kwargs.get("run_options")))


class _Backend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | str | bytes | os.PathLike[str], device: str = "CPU", **kwargs: Any
    ) -> _PreparedModel:
        """Loads a model. `sess_options`, `providers` and `intra_threads` go to its session."""
        if not cls.supports_device(device):
            raise ValueError(f"Sardonyx's backend runs on 'CPU'; got {device!r}.")
        # ONNX's test runner passes its tolerances along with the backend's own keywords.
        settings = {
            key: kwargs[key] for key in ("sess_options", "providers", "intra_threads") if key in kwargs
        }
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return _PreparedModel(InferenceSession(source, **settings))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,  # noqa: ARG003
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, at `opset_version` or else the newest opset of its domain."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        newest = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", newest.get(node.domain, 1)))
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], node.op_type, declared, results), opset_imports=[opset]
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
run_model = _Backend.run_model
run_node = _Backend.run_node
supports_device = _Backend.supports_device
