import os
import sys

from sardonyx._system.windows import win32

assert sys.platform == "win32"

TICK_SECONDS = 0.02


def _is_confined() -> bool:
    own, system = win32.affinity_masks()
    return own != system


def processor_count() -> int:
    return win32.affinity_masks()[0].bit_count() if _is_confined() else os.cpu_count() or 1


def busy_seconds() -> float:
    if _is_confined():
        return 0.0  # Windows documents only the sum for all processors.
    idle, kernel, user = win32.system_times()
    return kernel + user - idle


def resident_bytes() -> int | None:
    return int(win32.memory_of(win32.THIS_PROCESS).working_set)


def peak_resident_bytes() -> int | None:
    return int(win32.memory_of(win32.THIS_PROCESS).peak_working_set)


def reset_peak() -> None:
    """Windows keeps the peak of a process's whole life."""
