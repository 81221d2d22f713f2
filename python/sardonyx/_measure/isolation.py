"""Keeps each runtime that is measured in a process of its own. Run as a module, this is that process."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from sardonyx._measure.runtimes import Config, Feed
from sardonyx._measure.subject import Round, Start, Subject


class SubjectError(Exception):
    """A runtime refused the model, failed on it or crashed."""


@dataclass(frozen=True)
class Interpreter:
    command: Sequence[str]
    python_path: str


class Isolated:
    """A process that holds one object, and calls its methods on request. Close it to end the process."""

    def __init__(self, interpreter: Interpreter | None = None) -> None:
        python = interpreter or Interpreter([sys.executable], os.pathsep.join(sys.path))
        environment = {
            **os.environ,
            "PYTHONPATH": python.python_path,
            # NumPy's own threads would spin beside the runtime's.
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._process = subprocess.Popen(
            [*python.command, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)

    @property
    def pid(self) -> int:
        return self._process.pid

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with contextlib.suppress(OSError):
            self._requests.close()

    def create(self, kind: type, *arguments: object) -> None:
        self.ask("create", kind, *arguments)

    def ask(self, method: str, *arguments: object) -> object:
        try:
            _send((method, arguments), self._requests)
            error, answer = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise SubjectError(f"Its process ended unexpectedly ({cause}).") from None
        if error:
            raise SubjectError(error)
        return answer


class IsolatedSubject(Isolated):
    """Has `Subject`'s methods."""

    def __init__(
        self,
        runtime: str,
        model: Path,
        feeds: list[Feed],
        threads: int,
        config: Config | None = None,
        interpreter: Interpreter | None = None,
    ) -> None:
        super().__init__(interpreter)
        self._arguments = (runtime, model, feeds, threads, config)

    def start(self) -> Start:
        self.create(Subject, *self._arguments)
        return cast(Start, self.ask("start"))

    def outputs(self) -> list[list[Any]]:
        return cast(list[list[Any]], self.ask("outputs"))

    def time_round(self, seconds: float, callers: int = 1) -> Round:
        return cast(Round, self.ask("time_round", seconds, callers))


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    # Ctrl-C is for the parent, which then ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a runtime prints must not mix with the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    subject = None
    with replies, contextlib.suppress(EOFError, OSError):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            message, answer = "", None
            try:
                if method == "create":
                    subject = arguments[0](*arguments[1:])
                else:
                    answer = getattr(subject, method)(*arguments)
            except Exception as error:  # noqa: BLE001
                message = str(error).strip() or type(error).__name__
            _send((message, answer), replies)


if __name__ == "__main__":
    _serve()
