import enum
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

_Source: TypeAlias = str | os.PathLike[str] | bytes

@type_check_only
class ValueInfo(TypedDict):
    name: str
    type: str
    shape: list[int | str | None] | None

@type_check_only
class Metadata(TypedDict):
    producer_name: str
    producer_version: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]

@type_check_only
class OperatorUse(TypedDict):
    domain: str
    name: str
    opset: int
    count: int
    supported: bool

@type_check_only
class ModelSummary(TypedDict):
    ir_version: int
    opsets: dict[str, int]
    metadata: Metadata
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    operators: list[OperatorUse]
    parameter_count: int
    parameter_bytes: int

@type_check_only
class StepProfile(TypedDict):
    name: str
    op_type: str
    shapes: str
    calls: float
    seconds: float
    flops: float
    bytes: float

@type_check_only
class RewriteNote(TypedDict):
    rule: str
    node: str
    declined_because: str

@type_check_only
class HardwareDevice(TypedDict):
    type: int
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str]

# Its name, its `OrtHardwareDeviceType`, its vendor and its number.
MemoryKind: TypeAlias = tuple[str, int, int, int]

@type_check_only
class ProviderDevice(TypedDict):
    ep_name: str
    ep_vendor: str
    ep_metadata: dict[str, str]
    ep_options: dict[str, str]
    device: HardwareDevice
    index: int
    is_software: bool
    memory: MemoryKind | None

@type_check_only
class NodePlacement(TypedDict):
    name: str
    op_type: str
    provider: str
    reason: str
    domain: str
    subgraph: str
    partition: int

@type_check_only
class DeviceCopy(TypedDict):
    value: str
    type: str
    bytes: int | None
    source: str
    target: str
    partition: int

@type_check_only
class ConfigEntry(TypedDict):
    key: str
    value: str
    origin: str

@type_check_only
class Explanation(TypedDict):
    notes: list[str]
    entries: list[ConfigEntry]
    fallbacks: list[str]
    nodes: list[NodePlacement]
    links: list[tuple[int, int]]
    copies: list[DeviceCopy]

class OptimizationLevel(enum.Enum):
    NONE = 0
    BASIC = 1
    EXTENDED = 2
    ALL = 3

class LogLevel(enum.Enum):
    VERBOSE = 0
    INFO = 1
    WARNING = 2
    ERROR = 3
    FATAL = 4

class Options:
    intra_threads: int
    optimization: OptimizationLevel
    config: dict[str, str]
    dimensions: dict[str, int]
    denoted_dimensions: dict[str, int]
    optimized_model_path: Path | str
    profile_prefix: str | None
    log_level: LogLevel | None
    log_id: str
    fallback: bool
    label: str | None
    def add_provider(
        self, name: str, options: Mapping[str, str], devices: Sequence[ProviderDevice] = ()
    ) -> None: ...
    def register_custom_ops_library(self, path: str, /) -> None: ...
    def take_custom_operators(self, other: Options, /) -> None: ...
    def set_device_policy(self, policy: int, /) -> None: ...
    def set_device_selector(
        self, select: Callable[[list[ProviderDevice], dict[str, str], int], list[int]], /
    ) -> None: ...

class Registration:
    def __init__(
        self,
        name: str,
        options: Mapping[str, str],
        only_models: Sequence[str] | None,
        exclude_models: Sequence[str],
        first: bool,
        needs_static_shapes: bool,
        config: Mapping[str, str],
        origin: str,
    ) -> None: ...
    def undo(self) -> None: ...

class RunOptions:
    terminate: bool
    timeout: float | None
    logid: str
    log_severity_level: int
    log_verbosity_level: int
    only_execute_path_to_fetches: bool
    def add_run_config_entry(self, key: str, value: str, /) -> None: ...
    def get_run_config_entry(self, key: str, /) -> str: ...

class AtomicFile:
    def __init__(self, path: Path, /) -> None: ...
    def write(self, content: bytes, /) -> None: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...

class DeviceTensor:
    @staticmethod
    def upload(array: NDArray[Any], space: int, /) -> DeviceTensor: ...
    @staticmethod
    def borrow(address: int, dtype: np.dtype[Any], shape: Sequence[int], space: int, /) -> DeviceTensor: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def memory(self) -> MemoryKind: ...
    def download(self) -> NDArray[Any]: ...
    def overwrite(self, source: NDArray[Any] | DeviceTensor, /) -> None: ...

class Model:
    def __init__(self, source: _Source, options: Options, /) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None,
        destinations: Sequence[NDArray[Any] | DeviceTensor | int | None] | None = None,
    ) -> list[Any]: ...
    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None,
        done: Callable[[list[Any], str], object],
    ) -> None: ...
    def inputs(self) -> list[ValueInfo]: ...
    def overridable_initializers(self) -> list[ValueInfo]: ...
    def outputs(self) -> list[ValueInfo]: ...
    def metadata(self) -> Metadata: ...
    def files(self) -> dict[Path, str]: ...
    def providers(self) -> dict[str, dict[str, str]]: ...
    def placement(self) -> list[NodePlacement]: ...
    def explanation(self) -> Explanation: ...
    def set_run_fallback(self, allowed: bool, /) -> None: ...
    def fallback_count(self) -> int: ...
    def input_memories(self) -> list[MemoryKind | None]: ...
    def output_memories(self) -> list[MemoryKind | None]: ...
    def copied_bytes(self) -> tuple[int, int]: ...
    def threads(self) -> int: ...
    def release_memory(self) -> None: ...
    def step_profiles(self) -> list[StepProfile]: ...
    def rewrites(self) -> list[RewriteNote]: ...
    def end_profiling(self) -> bytes: ...

def find_space(name: str, device_type: int, vendor_id: int, device_id: int, /) -> int: ...
def version() -> str: ...
def set_log_level(level: LogLevel, /) -> None: ...
def dtype_named(name: str, /) -> np.dtype[Any]: ...
def dtype_numbered(number: int, /) -> np.dtype[Any] | None: ...

# ONNX's number, name and width in bits; 0, "undefined" and 0 if it has no such type.
def element_type_of(dtype: np.dtype[Any], /) -> tuple[int, str, int]: ...
def array_from_dlpack(tensor: object, /) -> NDArray[Any]: ...
def dlpack_exporter(array: NDArray[Any], /) -> Any: ...
def lend_initializer(options: Options, name: str, array: NDArray[Any], /) -> None: ...
def lend_data_file(options: Options, name: str, content: NDArray[np.uint8], /) -> None: ...
def set_log_callback(callback: Callable[[int, str, str], object] | None, /) -> None: ...
def register_library(name: str, path: str, /) -> None: ...
def unregister_library(name: str, /) -> None: ...
def set_seed(seed: int | None, /) -> None: ...
def summarize_model(source: _Source, /) -> ModelSummary: ...
def print_optimized_graph(source: _Source, options: Options, /) -> str: ...
def compile_model(
    source: _Source, options: Options, to_file: bool, needs_compiled_nodes: bool, keeps_existing_file: bool, /
) -> bytes: ...
def trace_rows(source: _Source, options: Options, batched: list[str], /) -> list[tuple[str, bool]]: ...
def cache_folder(options: Options, /) -> str: ...
def list_cache(options: Options, /) -> tuple[int, list[dict[str, Any]]]: ...
def clear_cache(options: Options, /) -> None: ...
def file_identity(path: Path, /) -> str | None: ...
def float_initializers(source: _Source, most_elements: int, /) -> list[tuple[str, NDArray[Any]]]: ...
def read_tensor_proto(proto: bytes, /) -> tuple[str, NDArray[Any]]: ...
def operator_names() -> list[tuple[str, str]]: ...
def provider_devices() -> list[ProviderDevice]: ...
def unserved_devices() -> list[tuple[HardwareDevice, str]]: ...
def log_warning(message: str, /) -> None: ...
def available_providers() -> list[str]: ...
def supported_instruction_sets() -> list[str]: ...
def active_instruction_set() -> str: ...
def default_thread_count() -> int: ...
def configure_shared_pool(threads: int, /) -> None: ...
def record_jobs(run: Callable[[], object], /) -> list[list[float]]: ...
def measure_device_limits(provider: str, device: int, /) -> tuple[float, float]: ...
def measure_machine_limits(threads: int, /) -> tuple[float, float]: ...
def parse_provider(text: str, known: Sequence[str], /) -> tuple[str, dict[str, str]]: ...
def parse_overrides(
    entries: Sequence[str], providers: Sequence[str], known: Sequence[str], environment: Mapping[str, str], /
) -> tuple[dict[str, str], list[str]]: ...
def auditing_variables(folder: str, environment: Mapping[str, str], /) -> dict[str, str]: ...
