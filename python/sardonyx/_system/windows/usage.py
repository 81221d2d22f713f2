import os
import sys

from sardonyx._system.windows import win32

assert sys.platform == "win32"

TICK_SECONDS = 0.02


def _confined_to() -> list[int]:
    """None are listed for a process that may use every processor."""
    own, system = win32.affinity_masks()
    return [number for number in range(own.bit_length()) if own >> number & 1] if own != system else []


def processor_count() -> int:
    return len(_confined_to()) or os.cpu_count() or 1


def busy_seconds() -> float:
    if processors := _confined_to():
        seconds = win32.busy_seconds_of_each()
        return sum(seconds[number] for number in processors)
    return win32.busy_seconds_of_all()


def resident_bytes() -> int | None:
    return int(win32.memory_of(win32.THIS_PROCESS).working_set)


def peak_resident_bytes() -> int | None:
    return int(win32.memory_of(win32.THIS_PROCESS).peak_working_set)


def reset_peak() -> None:
    """Windows keeps the peak of a process's whole life."""
