import os
import sys
from collections.abc import Callable

assert sys.platform != "win32"  # For mypy, which then passes over the rest there.

LIBRARY = "lib/libsardonyx.so"


def after_fork(in_child: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=in_child)
