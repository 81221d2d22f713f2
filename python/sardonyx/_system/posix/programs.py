import contextlib
import marshal
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from sardonyx._measure.load import LoadMeter
from sardonyx._native_programs import auditing_variables, library_path
from sardonyx._system.ending import Ending, StartError
from sardonyx._system.signals import handling

assert sys.platform != "win32"

observing_variables = auditing_variables
quoted = shlex.quote

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_ENDING = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2)
#: A program would inherit that.
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise StartError(error.errno, error.strerror) from error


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
        restored = [int(number) for number in (*heeded, *_IGNORED_BY_PYTHON)]
        marshal.dump((list(command), dict(environment), restored), ordering)
        ordering.flush()
        with handling(heeded, pass_on):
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


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def end_alike(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def how_it_ended(status: int) -> str:
    return f"status {status}" if status >= 0 else f"signal {-status} ({signal.strsignal(-status)})"


def redirecting_variables(environ: Mapping[str, str], *, is_observed: bool = False) -> dict[str, str]:
    # Rust's ort opens this file, whatever its name. The observer comes in only under ONNX Runtime's names.
    library = library_path().with_name("libonnxruntime.so") if is_observed else library_path()
    return {**auditing_variables(environ), "ORT_DYLIB_PATH": str(library)}


def why_not_switched(_command: Sequence[str]) -> str | None:
    """The dynamic loader switches every program, and refuses Microsoft's Python module."""
    return None


def with_wildcards_expanded(words: Sequence[str]) -> list[str]:
    """The shell has done it."""
    return list(words)


def start_remover(folder: str) -> "subprocess.Popen[bytes]":
    # A process that outlives the program may spoil the first attempt.
    script = 'read -r _; rm -rf -- "$0" 2>/dev/null || rm -rf -- "$0"'
    return subprocess.Popen(
        ["/bin/sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        start_new_session=True,
    )


def is_readable(pipe: int) -> bool:
    return bool(select.select([pipe], [], [], 0.05)[0])
