"""Gives the same standard input to one run after another."""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from sardonyx._system.programs import is_readable

_PIECE = 1 << 16


class RepeatedInput:
    """A file is rewound. A pipe is kept in `spool` as far as a run draws on it. A terminal is left alone."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._has_ended = False
        try:
            mode = os.fstat(0).st_mode
        except OSError:
            mode = 0
        self._is_stream = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None

    @contextlib.contextmanager
    def for_one_run(self) -> Iterator[int | None]:
        """Yields the descriptor to give to the program, or None for our own."""
        if not self._is_stream:
            if self._start is not None:
                os.lseek(0, self._start, os.SEEK_SET)
            yield None
            return
        (theirs, ours), stopped = os.pipe(), threading.Event()
        feeder = threading.Thread(target=self._feed, args=(ours, stopped), daemon=True)
        feeder.start()
        try:
            yield theirs
        finally:
            stopped.set()
            while feeder.is_alive():  # It may be in the middle of a write that the program never read.
                with contextlib.suppress(BlockingIOError):
                    os.read(theirs, _PIECE)
                feeder.join(0.001)
            os.close(theirs)

    def _feed(self, pipe: int, stopped: threading.Event) -> None:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(os.close, pipe)
            for piece in self._pieces(stopped):
                rest = memoryview(piece)
                while rest:
                    if stopped.is_set():
                        return
                    rest = rest[os.write(pipe, rest) :]

    def _pieces(self, stopped: threading.Event) -> Iterator[bytes]:
        with self._spool.open("a+b", buffering=0) as spool:
            spool.seek(0)
            yield from iter(lambda: spool.read(_PIECE), b"")
            while not (self._has_ended or stopped.is_set()):
                if is_readable(0):
                    piece = os.read(0, _PIECE)
                    self._has_ended = not piece
                    spool.write(piece)
                    yield piece
