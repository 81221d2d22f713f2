import contextlib
import os
import re
import sys
from pathlib import Path

assert sys.platform != "win32"

TICK_SECONDS = 0.012


def processor_count() -> int:
    return len(os.sched_getaffinity(0))


def busy_seconds() -> float:
    """It includes what a hypervisor took."""
    names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    try:
        rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    except OSError:
        return 0.0
    # The fourth and fifth figures are idle time.
    ticks = sum(int(figure) for row in rows if row and row[0] in names for figure in (*row[1:4], *row[6:9]))
    return ticks / os.sysconf("SC_CLK_TCK")


def resident_bytes() -> int | None:
    return status_bytes("VmRSS")


def peak_resident_bytes() -> int | None:
    return status_bytes("VmHWM")


def reset_peak() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def status_bytes(field: str) -> int | None:
    try:
        found = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    except OSError:
        return None
    return int(found[1]) * 1024 if found else None
