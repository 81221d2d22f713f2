"""Settings and facts that hold for the whole process."""

import operator

from sardonyx import _native


def get_available_providers() -> list[str]:
    """The execution providers of this build and machine, the CPU's first."""
    return _native.available_providers()


def get_device() -> str:
    """Where models run unless a session says otherwise."""
    return "CPU"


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
