"""A job object, which holds a program and every process that it starts."""

import contextlib
import ctypes
import sys
from ctypes import c_int, c_int64, c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE

from sardonyx._system.windows import win32

assert sys.platform == "win32"

_create = win32.function("CreateJobObjectW", HANDLE, c_void_p, c_void_p)
_assign = win32.function("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_set = win32.function("SetInformationJobObject", BOOL, HANDLE, c_int, c_void_p, DWORD)
_query = win32.function("QueryInformationJobObject", BOOL, HANDLE, c_int, c_void_p, DWORD, c_void_p)
# `subprocess` closes the handle of the thread that ResumeThread would need.
_resume = ctypes.WINFUNCTYPE(ctypes.HRESULT, HANDLE)(("NtResumeProcess", win32.ntdll))

CREATE_SUSPENDED = 0x4
_ACCOUNTING, _PROCESS_IDS, _EXTENDED_LIMITS = 1, 3, 9
_MAY_BREAK_AWAY, _KILL_ON_CLOSE = 0x800, 0x2000
_ACCESS_TO_ADOPT = 0x0001 | 0x0100 | 0x0800  # To terminate it, set its quotas and resume it.
_ACCESS_TO_MEASURE = 0x0010 | 0x1000  # To read its memory and its counters.


class _Accounting(ctypes.Structure):
    _fields_ = (("user_time", c_int64), ("kernel_time", c_int64), ("others", c_int64 * 4))


class _ProcessIds(ctypes.Structure):
    _fields_ = (("assigned", DWORD), ("listed", DWORD), ("ids", c_size_t * 4096))


class _Limits(ctypes.Structure):
    _fields_ = (("times", c_int64 * 2), ("flags", DWORD), ("others", c_int64 * 15))


class Job:
    """If this process is killed before `close`, so are the job's."""

    def __init__(self) -> None:
        self._handle = _create(None, None)
        self._limit(_MAY_BREAK_AWAY | _KILL_ON_CLOSE)
        #: By process id. A handle keeps its process's counters after the end.
        self._processes: dict[int, int] = {}
        #: Of the largest process that `sample` has seen.
        self.peak_bytes = 0

    def close(self) -> None:
        """What the program has left running goes on, as it would without the job."""
        self._limit(_MAY_BREAK_AWAY)
        for handle in (self._handle, *self._processes.values()):
            win32.close_handle(handle)

    def adopt(self, process_id: int) -> None:
        """Takes a process that was created suspended, and so has no children yet, and lets it run."""
        process = win32.open_process(_ACCESS_TO_ADOPT | _ACCESS_TO_MEASURE, False, process_id)
        self._processes[process_id] = process
        with contextlib.suppress(OSError):  # A sandbox may forbid it; the program still runs.
            _assign(self._handle, process)
        _resume(process)

    def sample(self) -> None:
        members = _ProcessIds()
        with contextlib.suppress(OSError):
            self._ask(_PROCESS_IDS, members)
        running = set(members.ids[: members.listed])
        for process_id in running - self._processes.keys():
            with contextlib.suppress(OSError):  # It has ended meanwhile.
                self._processes[process_id] = win32.open_process(_ACCESS_TO_MEASURE, False, process_id)
        for process_id, process in list(self._processes.items()):
            with contextlib.suppress(OSError):
                self.peak_bytes = max(self.peak_bytes, win32.memory_of(process).peak_working_set)
            if process_id not in running:
                win32.close_handle(self._processes.pop(process_id))

    def cpu_seconds(self) -> float:
        spent = _Accounting()
        self._ask(_ACCOUNTING, spent)
        return float(spent.user_time + spent.kernel_time) / win32.TICKS_PER_SECOND

    def _ask(self, kind: int, answer: ctypes.Structure) -> None:
        _query(self._handle, kind, ctypes.byref(answer), ctypes.sizeof(answer), None)

    def _limit(self, flags: int) -> None:
        limits = _Limits(flags=flags)
        _set(self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
