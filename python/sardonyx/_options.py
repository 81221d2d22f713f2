"""`SessionOptions` and its enums, and their translation into the engine's options."""

import enum
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sardonyx import _native
from sardonyx._custom_operators import CustomOperators
from sardonyx._given_weights import GivenWeights
from sardonyx._process import log_level
from sardonyx._selection import ProviderSelection
from sardonyx._value import OrtValue

_THREADS_KEY = "session.intra_op_num_threads"
_LARGEST_C_INT = 2**31 - 1


class GraphOptimizationLevel(enum.IntEnum):
    """How far a model is rewritten before it runs."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Either way, steps run one after another and threads share the work within each."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """The engine chooses the order of steps whichever is set."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_ENGINE_LEVELS = {
    GraphOptimizationLevel.ORT_DISABLE_ALL: _native.OptimizationLevel.NONE,
    GraphOptimizationLevel.ORT_ENABLE_BASIC: _native.OptimizationLevel.BASIC,
    GraphOptimizationLevel.ORT_ENABLE_EXTENDED: _native.OptimizationLevel.EXTENDED,
    GraphOptimizationLevel.ORT_ENABLE_LAYOUT: _native.OptimizationLevel.ALL,
    GraphOptimizationLevel.ORT_ENABLE_ALL: _native.OptimizationLevel.ALL,
}


class SessionOptions(ProviderSelection):
    """How sessions are created. A session takes a copy, so later changes do not reach it."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    use_per_session_threads: bool = True
    optimized_model_filepath: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    logid: str = ""

    # ONNX Runtime's programs set these; they change nothing here.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_verbosity_level: int = 0
    use_deterministic_compute: bool = False

    _custom_operators = CustomOperators()

    def __init__(self) -> None:
        self._config: dict[str, str] = {}
        self._dimensions: dict[str, int] = {}
        self._denoted_dimensions: dict[str, int] = {}
        self._weights = GivenWeights()
        self._threads_entry_is_newer = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SessionOptions.__annotations__:
            value = _as_type_of(getattr(SessionOptions, name), value, name)
        elif not name.startswith("_") and name != "disable_cpu_ep_fallback" and type(self) is SessionOptions:
            raise AttributeError(f"SessionOptions has no attribute {name!r}.")
        if name == "intra_op_num_threads":
            self._threads_entry_is_newer = False
        super().__setattr__(name, value)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Sets an entry under one of ONNX Runtime's keys. Unknown keys are accepted."""
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(
                f"A config entry's key and value are strings, such as '1'; got {key!r}, {value!r}."
            )
        if not key:
            raise RuntimeError("A config entry's key may not be empty.")
        self._config[key] = value
        if key == _THREADS_KEY:
            self._threads_entry_is_newer = True

    def get_session_config_entry(self, key: str, /) -> str:
        """Raises RuntimeError if the entry was never set."""
        if key not in self._config:
            raise RuntimeError(f"SessionOptions does not have configuration with key: {key}")
        return self._config[key]

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes the inputs' dimensions of this name, such as `batch_size`, to a number."""
        self._dimensions[name] = _dimension_size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Fixes the inputs' dimensions with this denotation, such as `DATA_BATCH`, to a number."""
        self._denoted_dimensions[denotation] = _dimension_size(denotation, size)

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's initializer of this name, whose type and shape `value` must have."""
        self._weights.add_initializers([name], [value])

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> None:
        """The same for several. Their data files are then not read."""
        self._weights.add_initializers(names, values)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of external data files, under the names that the model has for them."""
        self._weights.add_files(names, buffers, lengths)

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        """Loads a library of custom operators that was built for ONNX Runtime."""
        self._custom_operators = self._custom_operators.with_library(path, self._config)


def _dimension_size(label: str, size: int) -> Any:
    if not isinstance(label, str):
        raise TypeError(f"A dimension's name is a string; got {label!r}.")
    return _as_type_of(0, size, f"The size of dimension {label!r}")


def _as_type_of(default: object, value: Any, name: str) -> Any:
    kind = type(default)
    try:
        if isinstance(default, str):
            return os.fsdecode(value)
        if isinstance(default, bool) and not isinstance(value, str):
            return bool(value)
        number = operator.index(value)
        if abs(number) > _LARGEST_C_INT:
            raise ValueError(f"{name} must be at most {_LARGEST_C_INT}; got {value!r}.")
        return kind(number)  # type: ignore[call-arg]
    except TypeError:
        raise TypeError(f"{name} must be of type {kind.__name__}; got {value!r}.") from None


def thread_budget(intra_threads: Any) -> int:
    """Checks the `intra_threads` keyword."""
    if isinstance(intra_threads, bool):
        raise TypeError(f"intra_threads must be of type int; got {intra_threads!r}.")
    threads: int = _as_type_of(0, intra_threads, "intra_threads")
    if threads < 1:
        raise ValueError(f"intra_threads must be 1 or more, or None for the default; got {threads}.")
    return threads


def engine_options(options: SessionOptions) -> _native.Options:
    engine = _native.Options()
    config = dict(options._config)
    if not options._threads_entry_is_newer:
        config.pop(_THREADS_KEY, None)
        # Programs pass -1 for "unset" as well as 0.
        engine.intra_threads = max(options.intra_op_num_threads, 0)
    if not options.use_per_session_threads:
        config["session.use_per_session_threads"] = "0"
    engine.config = config
    engine.dimensions = options._dimensions
    engine.denoted_dimensions = options._denoted_dimensions
    options._weights.lend_to(engine)
    options._custom_operators.lend_to(engine)
    engine.log_id = options.logid
    engine.optimization = _ENGINE_LEVELS[options.graph_optimization_level]
    if options.optimized_model_filepath:
        engine.optimized_model_path = Path(options.optimized_model_filepath)
    if options.enable_profiling:
        engine.profile_prefix = options.profile_file_prefix
    if options.log_severity_level != -1:
        engine.log_level = log_level(options.log_severity_level)
    return engine
