"""The parts of Windows' API that Python's own modules lack."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import c_int, c_int64, c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE
from typing import Any

assert sys.platform == "win32"  # For mypy, which then passes over the rest elsewhere.

kernel32, ntdll = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.WinDLL("ntdll")

THIS_PROCESS = HANDLE(-1)
#: The unit of a FILETIME.
TICKS_PER_SECOND = 1e7


def function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """One of kernel32 that fails by returning 0 or null, for which this raises OSError."""
    prototype = ctypes.WINFUNCTYPE(result, *parameters, use_last_error=True)((name, kernel32))

    def checked(*arguments: Any) -> Any:
        if not (value := prototype(*arguments)):
            raise ctypes.WinError(ctypes.get_last_error())
        return value

    return checked


close_handle = function("CloseHandle", BOOL, HANDLE)
open_process = function("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
peek_pipe = function("PeekNamedPipe", BOOL, HANDLE, c_void_p, DWORD, c_void_p, c_void_p, c_void_p)
_get_memory_info = function("K32GetProcessMemoryInfo", BOOL, HANDLE, c_void_p, DWORD)
_get_system_times = function("GetSystemTimes", BOOL, c_void_p, c_void_p, c_void_p)
_get_affinity = function("GetProcessAffinityMask", BOOL, HANDLE, c_void_p, c_void_p)
_query_system = ctypes.WINFUNCTYPE(ctypes.HRESULT, c_int, c_void_p, DWORD, c_void_p)(
    ("NtQuerySystemInformation", ntdll)
)
_PROCESSOR_PERFORMANCE = 8


class MemoryCounters(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS."""

    _fields_ = (
        ("size", DWORD),
        ("page_faults", DWORD),
        ("peak_working_set", c_size_t),
        ("working_set", c_size_t),
        ("pools_and_page_file", c_size_t * 6),
    )


def memory_of(process: HANDLE | int) -> MemoryCounters:
    counters = MemoryCounters()
    _get_memory_info(process, ctypes.byref(counters), ctypes.sizeof(counters))
    return counters


def _busy_seconds(idle: int, kernel: int, user: int) -> float:
    return (kernel + user - idle) / TICKS_PER_SECOND  # The kernel's time includes the idle.


def busy_seconds_of_all() -> float:
    times = c_int64(), c_int64(), c_int64()
    _get_system_times(*map(ctypes.byref, times))
    return _busy_seconds(*(each.value for each in times))


def busy_seconds_of_each() -> list[float]:
    """Of the processors in this thread's group."""
    rows = (c_int64 * 6 * 64)()
    _query_system(_PROCESSOR_PERFORMANCE, rows, ctypes.sizeof(rows), None)
    return [_busy_seconds(*row[:3]) for row in rows]


def affinity_masks() -> tuple[int, int]:
    """This process's and the system's. Both are 0 for a process in several groups of processors."""
    own, system = c_size_t(), c_size_t()
    _get_affinity(THIS_PROCESS, ctypes.byref(own), ctypes.byref(system))
    return own.value, system.value
