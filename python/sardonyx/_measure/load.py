"""How much else the machine does during a measurement."""

import os
from pathlib import Path

#: The system counts in hundredths of a second, which says little about a shorter time.
SHORTEST_JUDGED_SECONDS = 0.5


def _busy_seconds() -> float:
    """Of the processors that this process may use, with what a hypervisor took from them. 0 if unknown."""
    names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    try:
        rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    except OSError:
        return 0.0
    # The fourth and fifth figures are idle time.
    ticks = sum(int(figure) for row in rows if row and row[0] in names for figure in (*row[1:4], *row[6:9]))
    return ticks / os.sysconf("SC_CLK_TCK")


class LoadMeter:
    def __init__(self) -> None:
        self._start = _busy_seconds()

    def foreign_seconds(self, own_cpu_seconds: float) -> float:
        """The CPU time that others have had since this was made. Over a short time it may be negative."""
        return _busy_seconds() - self._start - own_cpu_seconds


def is_too_busy(foreign_cores: float, threads: int) -> bool:
    """Whether others took a part of the cores that so many threads need."""
    spare = max(len(os.sched_getaffinity(0)) - threads, 0)
    return foreign_cores > spare + max(0.25, 0.1 * threads)
