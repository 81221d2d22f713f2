"""Element types under the names that ONNX Runtime, ONNX, NumPy and PyTorch have for them."""

from importlib import import_module
from typing import Any

import numpy as np

from sardonyx import InferenceSession, InvalidArgument, NodeArg, _native
from sardonyx._conversion import split_type


def _dtype(ort_type: str) -> np.dtype[Any]:
    kind, element = split_type(ort_type)
    try:
        return _native.dtype_named(element if kind == "tensor" else ort_type)
    except InvalidArgument:
        raise ValueError(f"{ort_type} is not the type of a tensor.") from None


def _type_of(name: str, among: list[NodeArg], kind: str) -> str:
    for each in among:
        if each.name == name:
            return each.type
    raise ValueError(f"The model has no {kind} named {name!r}.")


def _declared_types(session: InferenceSession) -> dict[str, str]:
    return {each.name: each.type for each in (*session.get_inputs(), *session.get_outputs())}


class TypeHelper:
    """Each function raises ValueError for a name or a type that has no counterpart."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(name, ort_session.get_inputs(), "input")

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(name, ort_session.get_outputs(), "output")

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return bool if ort_type == "tensor(bool)" else _dtype(ort_type).type

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return _native.element_type_of(_dtype(ort_type))[0]

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(_dtype(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        torch, name = import_module("torch"), np.dtype(numpy_type).name
        if not isinstance(getattr(torch, name, None), torch.dtype):
            raise ValueError(f"PyTorch has no type for {name}.")
        return getattr(torch, name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        name = str(torch_type).removeprefix("torch.")
        if name not in np.sctypeDict:
            raise ValueError(f"NumPy has no type for {torch_type}.")
        return bool if name == "bool" else np.dtype(name).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {
            name: TypeHelper.ort_type_to_numpy_type(t) for name, t in _declared_types(ort_session).items()
        }

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return {name: TypeHelper.ort_type_to_onnx_type(t) for name, t in _declared_types(ort_session).items()}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {
            name: TypeHelper.ort_type_to_torch_type(t) for name, t in _declared_types(ort_session).items()
        }
