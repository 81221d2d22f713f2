"""The exceptions, where ONNX Runtime keeps them and under its names.

Which class ONNX Runtime raises for a model that it refuses depends on which of its checks sees the fault
first. So each class for such a model derives from all that ONNX Runtime raises in its place.
"""
# ruff: noqa: A001, N818

from typing import Any as _Any


class Error(Exception):
    """The base of every exception that the engine raises."""


class Fail(Error):
    """A run was stopped, or something failed that no other class describes."""


class InvalidArgument(Error):
    """An input or an option is not what the model or the runtime takes."""


class NoSuchFile(Fail):
    """A model's file, or one that it refers to, is missing."""


class InvalidProtobuf(Fail, InvalidArgument):
    """The file is damaged, or is not an ONNX model."""


class InvalidGraph(Fail, InvalidArgument):
    """The model breaks the rules of ONNX."""


class NotImplemented(InvalidGraph):
    """The model needs an operator, an opset or a type that this build lacks."""


class RuntimeException(Error):
    """A run failed, for lack of memory for example."""


class EPFail(Error):
    """An execution provider is missing or failed."""


class NoModel(Error):
    """Never raised; programs written for ONNX Runtime catch it."""


class EngineError(Error):
    """Never raised; programs written for ONNX Runtime catch it."""


class ModelLoaded(Error):
    """Never raised; programs written for ONNX Runtime catch it."""


class ModelLoadCanceled(Error):
    """Never raised; programs written for ONNX Runtime catch it."""


class ModelRequiresCompilation(Error):
    """Never raised; programs written for ONNX Runtime catch it."""


class NotFound(Error):
    """Never raised; programs written for ONNX Runtime catch it."""


class DeviceReset(Error):
    """Never raised; programs written for ONNX Runtime catch it."""


def __getattr__(name: str) -> _Any:
    """ONNX Runtime defines most of its public classes and functions here too."""
    import sardonyx

    if name in getattr(sardonyx, "__all__", ()):
        return getattr(sardonyx, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
