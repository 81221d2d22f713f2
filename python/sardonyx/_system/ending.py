"""What comes of starting a program, on any system."""

from dataclasses import dataclass


class StartError(OSError):
    """The command could not be started."""


@dataclass(frozen=True)
class Ending:
    #: The exit status, or the negative of the signal that killed it.
    status: int
    seconds: float
    #: Of its largest process.
    peak_bytes: int
    #: The cores that other programs kept busy meanwhile.
    foreign_cores: float
    #: The signal with which someone asked for the run to end.
    interrupted_by: int | None
