"""The exceptions, where ONNX Runtime keeps them and under its names."""
# ruff: noqa: A001, N818

from typing import Any as _Any


class Error(Exception):
    """The base of every exception that the engine raises."""


class Fail(Error):
    """A run was stopped, or something failed that no other class describes."""


class InvalidArgument(Error):
    """An input or an option is not what the model or the runtime takes."""


class NoSuchFile(Error):
    """A model's file, or one that it refers to, is missing."""


class InvalidProtobuf(Error):
    """The file is damaged, or is not an ONNX model."""


class InvalidGraph(Error):
    """The model breaks the rules of ONNX."""


class NotImplemented(Error):
    """The model needs an operator or a type that this build lacks."""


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
