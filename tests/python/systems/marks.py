"""For the tests that cannot apply on Windows."""

import pytest

from systems import IS_WINDOWS


def needs_posix(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


needs_fork = needs_posix("Windows has no fork")
needs_modes = needs_posix("Windows has no modes of files")
needs_redirect = needs_posix("Windows' loader cannot be redirected")
needs_signals = needs_posix("Windows has no such signal")
