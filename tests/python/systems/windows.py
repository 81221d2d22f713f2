import contextlib
import ctypes
import os
import threading
import time
from ctypes import byref, c_int64, c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE

from sardonyx._system.windows import win32

_ALL_THREADS, _QUERY_THREAD = 0x4, 0x40


def _call(name, *arguments, result=BOOL):
    """Numbers are passed in 64 bits, which suits every parameter."""
    return win32.function(name, result, *[c_void_p] * len(arguments))(*arguments)


@contextlib.contextmanager
def _opened(name, *arguments):
    handle = _call(name, *arguments, result=HANDLE)
    try:
        yield handle
    finally:
        win32.close_handle(handle)


def thread_ids():
    entry, found = (DWORD * 7)(28), set()  # THREADENTRY32, whose third and fourth words are the two ids.
    with _opened("CreateToolhelp32Snapshot", _ALL_THREADS, 0) as snapshot, contextlib.suppress(OSError):
        _call("Thread32First", snapshot, entry)
        while True:
            if entry[3] == os.getpid():
                found.add(entry[2])
            _call("Thread32Next", snapshot, entry)
    return found


def cpu_seconds_of(thread):
    *_, kernel, user = times = [c_int64() for _ in range(4)]
    with _opened("OpenThread", _QUERY_THREAD, False, thread) as handle:
        _call("GetThreadTimes", handle, *map(byref, times))
    return (kernel.value + user.value) / win32.TICKS_PER_SECOND


def is_asleep(thread):
    before = cpu_seconds_of(thread)
    time.sleep(0.3)
    return cpu_seconds_of(thread) == before


def processors_of(thread=0):
    affinity = (c_size_t * 2)()  # GROUP_AFFINITY, which starts with the mask.
    with _opened("OpenThread", _QUERY_THREAD, False, thread or threading.get_native_id()) as handle:
        _call("GetThreadGroupAffinity", handle, affinity)
    return {number for number in range(64) if affinity[0] >> number & 1}


def _mask(processors):
    return sum(1 << number for number in processors)


def pin_thread(processors):
    _call("SetThreadAffinityMask", -2, _mask(processors), result=c_size_t)


def pin_process(processors):
    _call("SetProcessAffinityMask", win32.THIS_PROCESS, _mask(processors))


def confine(more_bytes, cpu_seconds):
    # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the limits on a process's time and memory.
    limits = (c_int64 * 18)(int(cpu_seconds * win32.TICKS_PER_SECOND), 0, 0x2 | 0x100)
    limits[14] = win32.memory_of(win32.THIS_PROCESS).pools_and_page_file[4] + more_bytes
    job = _call("CreateJobObjectW", None, None, result=HANDLE)
    _call("SetInformationJobObject", job, 9, limits, ctypes.sizeof(limits))
    _call("AssignProcessToJobObject", job, win32.THIS_PROCESS)
