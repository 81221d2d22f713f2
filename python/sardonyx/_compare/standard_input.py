"""Gives the same standard input to one run after another."""

import contextlib
import os
import select
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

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
        (theirs, ours), (stopped, stop) = os.pipe(), os.pipe()
        os.set_blocking(ours, False)
        feeder = threading.Thread(target=self._feed, args=(ours, stopped), daemon=True)
        feeder.start()
        try:
            yield theirs
        finally:
            os.close(stop)
            feeder.join()
            os.close(stopped)
            os.close(theirs)

    def _feed(self, pipe: int, stopped: int) -> None:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(os.close, pipe)
            for piece in self._pieces(stopped):
                rest = memoryview(piece)
                while rest:
                    if select.select([stopped], [pipe], [])[0]:
                        return
                    rest = rest[os.write(pipe, rest) :]

    def _pieces(self, stopped: int) -> Iterator[bytes]:
        with self._spool.open("a+b", buffering=0) as spool:
            spool.seek(0)
            yield from iter(lambda: spool.read(_PIECE), b"")
            while not self._has_ended and stopped not in select.select([stopped, 0], [], [])[0]:
                piece = os.read(0, _PIECE)
                self._has_ended = not piece
                spool.write(piece)
                yield piece
