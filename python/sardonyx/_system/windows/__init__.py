from collections.abc import Callable

#: Windows looks for a module's libraries in its own folder first, so no search path needs to change.
LIBRARY = "sardonyx.dll"


def after_fork(in_child: Callable[[], object]) -> None:
    """Windows has no fork."""
