"""How much else the machine does during a measurement."""

from sardonyx._system import usage

#: The system counts in hundredths of a second, which says little about a shorter time.
SHORTEST_JUDGED_SECONDS = 0.5


class LoadMeter:
    def __init__(self) -> None:
        self._start = usage.busy_seconds()

    def foreign_seconds(self, own_cpu_seconds: float) -> float:
        """The CPU time that others have had since this was made. Over a short time it may be negative."""
        return usage.busy_seconds() - self._start - own_cpu_seconds


def is_too_busy(foreign_cores: float, threads: int) -> bool:
    """Whether others took a part of the cores that so many threads need."""
    spare = max(usage.processor_count() - threads, 0)
    return foreign_cores > spare + max(0.25, 0.1 * threads)
