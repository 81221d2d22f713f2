"""Sardonyx runs ONNX models. `import sardonyx as ort` stands in for ONNX Runtime."""

from sardonyx import _native
from sardonyx._binding import IOBinding
from sardonyx._compiler import ModelCompiler, OrtCompileApiFlags
from sardonyx._devices import (
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    get_ep_devices,
    get_unserved_devices,
)
from sardonyx._logging import set_default_logger_callback
from sardonyx._memory import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
)
from sardonyx._metadata import ModelMetadata, NodeArg
from sardonyx._native import RunOptions
from sardonyx._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, SessionOptions
from sardonyx._placement import NodePlacement, OrtEpAssignedNode, OrtEpAssignedSubgraph
from sardonyx._plugin_libraries import (
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from sardonyx._process import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_include,
    get_library_path,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from sardonyx._registration import PluginContext, Registration, register_onnx_provider
from sardonyx._selection import OrtExecutionProviderDevicePolicy
from sardonyx._session import InferenceSession
from sardonyx._value import OrtValue, copy_tensors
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
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelCompiler",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NodePlacement",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtCompileApiFlags",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "PluginContext",
    "Registration",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_include",
    "get_library_path",
    "get_unserved_devices",
    "get_version_string",
    "preload_dlls",
    "register_execution_provider_library",
    "register_onnx_provider",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]
