"""What the tests ask of the operating system, and the marks of those that only one system can run."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"

if IS_WINDOWS:
    from systems.windows import *  # noqa: F403
else:
    from systems.linux import *  # noqa: F403


def needs_posix(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


needs_fork = needs_posix("Windows has no fork")
needs_links = needs_posix("Wine makes no symbolic links")
needs_redirect = needs_posix("Windows' loader cannot be redirected")
needs_signals = needs_posix("Windows has no such signal")
