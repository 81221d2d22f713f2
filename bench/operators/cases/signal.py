"""Fourier transforms."""

from collections.abc import Iterator

from operators.case import Case, op
from operators.operands import (
    const,
    positive,
    real,
)


def cases() -> Iterator[Case]:
    for length, step in [(400, 160), (512, 128), (20, 5)]:
        yield op("STFT", real(1, 4000, 1), step, const(positive(length)), length, tolerance=1e-3)
    yield op("DFT", real(100, 512, 1), onesided=1)
    yield op("DFT", real(50, 1024, 2), inverse=1)
    yield op("DFT", real(20, 400, 1), onesided=1, tolerance=1e-3)
    yield op("DFT", real(8, 64, 64, 2), None, 1)
