"""Sends the engine's messages to a Python function."""

import atexit
from collections.abc import Callable
from typing import TypeAlias

from sardonyx import _native
from sardonyx._process import log_level

#: Takes the severity, a category, the session's `logid`, a place in the code and the message.
LoggerCallback: TypeAlias = Callable[[int, str, str, str, str], object]


def set_default_logger_callback(callback: LoggerCallback | None, severity: int = 2) -> None:
    """Sends messages to `callback` and sets the default severity; None restores standard error only.

    Messages from the engine's own threads, and those that the callback causes or raises on, still go to
    standard error.
    """
    level = log_level(severity)
    if callback is None:
        _native.set_log_callback(None)
    elif callable(callback):
        _native.set_log_callback(lambda number, logid, text: callback(number, "sardonyx", logid, "", text))
        _native.set_log_level(level)
    else:
        raise TypeError(f"callback must be a function of five arguments, or None; got {callback!r}.")


atexit.register(_native.set_log_callback, None)
