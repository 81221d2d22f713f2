"""Lets a test use Ctrl-C however pytest was started."""

import contextlib
import signal


@contextlib.contextmanager
def ctrl_c_enabled():
    """A shell's background job ignores SIGINT, and so would every process that it starts."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
