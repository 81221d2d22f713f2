"""Settings and facts that hold for the whole process."""

import operator

from sardonyx import _native
from sardonyx._native_programs import include_folder, library_path


def get_available_providers() -> list[str]:
    """The execution providers of this build and machine, the CPU's first."""
    return _native.available_providers()


def get_all_providers() -> list[str]:
    """The same as `get_available_providers`."""
    return get_available_providers()


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface Sardonyx has. `__version__` is Sardonyx's own."""
    return "1.32.0"


def get_build_info() -> str:
    return (
        f"Sardonyx {_native.version()} ({_native.active_instruction_set()}), with the interface of "
        f"ONNX Runtime {get_version_string()}. This is not Microsoft's ONNX Runtime."
    )


def get_library_path() -> str:
    """The shared library with ONNX Runtime's C ABI. Its folder has it under ONNX Runtime's names too."""
    return str(library_path())


def get_include() -> str:
    """The folder to give a C++ compiler for `#include <sardonyx/sardonyx.h>`."""
    return str(include_folder())


def set_seed(seed: int | None, /) -> None:
    """Makes the random operators of later sessions repeat their series. None, the default, undoes that."""
    _native.set_seed(None if seed is None else operator.index(seed))


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: object = None) -> None:
    """Changes nothing: Sardonyx needs none of those libraries."""


def get_device() -> str:
    """Where models run unless a session says otherwise."""
    return "CPU"


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Sizes the pool that later sessions share if they have no budget of their own; 0 means the default.

    Nodes never run side by side, so the inter-op size changes nothing.
    """
    operator.index(inter_op_num_threads)
    _native.configure_shared_pool(operator.index(intra_op_num_threads))


def log_level(severity: int) -> _native.LogLevel:
    try:
        return _native.LogLevel(operator.index(severity))
    except ValueError:
        raise ValueError(
            f"A log severity is 0 (verbose), 1 (info), 2 (warning), 3 (error) or 4 (fatal); got {severity}."
        ) from None


def set_default_logger_severity(severity: int, /) -> None:
    """Logs only messages of this severity or higher: 0 verbose, 1 info, 2 warning, 3 error, 4 fatal."""
    _native.set_log_level(log_level(severity))


def set_default_logger_verbosity(_verbosity: int, /) -> None:
    """Changes nothing: severity 0 already shows every message."""


def disable_telemetry_events() -> None:
    """Changes nothing: Sardonyx has no telemetry."""


def enable_telemetry_events() -> None:
    """Changes nothing: Sardonyx has no telemetry."""
