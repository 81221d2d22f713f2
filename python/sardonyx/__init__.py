"""Sardonyx runs ONNX models. `import sardonyx as ort` stands in for ONNX Runtime."""

from sardonyx import _native
from sardonyx._metadata import ModelMetadata, NodeArg
from sardonyx._native import RunOptions
from sardonyx._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, SessionOptions
from sardonyx._process import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from sardonyx._session import InferenceSession
from sardonyx.capi.onnxruntime_pybind11_state import (
    EPFail,
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    RuntimeException,
)

# Not in __all__, where a star import would hide the built-in constant.
from sardonyx.capi.onnxruntime_pybind11_state import NotImplemented as NotImplemented  # noqa: A004

__version__ = _native.version()

__all__ = [
    "EPFail",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
]
