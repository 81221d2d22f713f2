"""Runs a command to its end, as if the shell had started it, and measures it."""

import contextlib
import marshal
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sardonyx._measure.load import LoadMeter

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_ENDING = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2)
#: A program would inherit that.
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class StartError(OSError):
    """The command could not be started."""


@dataclass(frozen=True)
class Ending:
    #: The exit status, or the negative of the signal that killed it.
    status: int
    seconds: float
    #: Of its largest process.
    peak_bytes: int
    #: The cores that other programs kept busy meanwhile.
    foreign_cores: float
    #: The signal with which someone asked for the run to end.
    interrupted_by: int | None


def launch(
    command: Sequence[str],
    environment: Mapping[str, str],
    stdin: int | None = None,
    stdout: int | None = None,
) -> Ending:
    received: list[int] = []
    # One that is ignored here, as under nohup, stays so for the program.
    heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    (their_orders, orders), (replies, their_replies) = os.pipe(), os.pipe()

    def pass_on(number: int, _frame: object) -> None:
        received.append(number)
        if not (number in _FROM_KEYBOARD and _is_in_foreground()):  # Then the program has it already.
            with contextlib.suppress(OSError):
                os.write(orders, bytes([number]))

    with os.fdopen(orders, "wb") as ordering, os.fdopen(replies, "rb") as replying:
        for pipe in (their_orders, their_replies):
            os.set_inheritable(pipe, True)
        arguments = [sys.executable, "-I", "-S", str(_SUPERVISOR), str(their_orders), str(their_replies)]
        meter = LoadMeter()
        try:
            supervisor = subprocess.Popen(arguments, stdin=stdin, stdout=stdout, close_fds=False)
        finally:
            os.close(their_orders)
            os.close(their_replies)
        restored = [int(number) for number in (*heeded, *IGNORED_BY_PYTHON)]
        marshal.dump((list(command), dict(environment), restored), ordering)
        ordering.flush()
        with _handling(heeded, pass_on):
            reply = replying.read()
            supervisor.wait()

    if not reply:
        raise ChildProcessError(f"The process that watched over '{command[0]}' was killed.")
    match marshal.loads(reply):
        case (status, seconds, cpu_seconds, peak_kilobytes):
            interruption = next((number for number in received if number in _ENDING), None)
            foreign_cores = meter.foreign_seconds(cpu_seconds) / seconds
            return Ending(status, seconds, peak_kilobytes * 1024, foreign_cores, interruption)
        case code:
            raise StartError(code, os.strerror(code))


@contextlib.contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, each in earlier.items():
            signal.signal(number, each)


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
