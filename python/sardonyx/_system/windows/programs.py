import contextlib
import ctypes
import msvcrt
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from ctypes.wintypes import DWORD
from typing import NoReturn

from sardonyx._measure.load import LoadMeter
from sardonyx._native_programs import library_path
from sardonyx._system.ending import Ending, StartError
from sardonyx._system.signals import handling
from sardonyx._system.windows import commands, job, win32

assert sys.platform == "win32"

quoted = commands.quoted
why_not_switched = commands.why_not_switched
with_wildcards_expanded = commands.with_wildcards_expanded

#: The console sends these to the program too, which decides what comes of them.
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGBREAK)
#: How often the program's processes are listed. One that lives for less may be missed in the peak.
_SAMPLE_SECONDS = 0.05
#: From here on a status is a system error's code, which is known in hexadecimal.
_FIRST_ERROR_STATUS = 0x8000_0000

#: A file cannot be removed while it is mapped, and the program's processes may take a moment to end. Nor can
#: one that is read-only, as the copy of a read-only model is.
_REMOVER = """
import contextlib, os, shutil, stat, sys, time
def allow_removal(_function, path, _error):
    with contextlib.suppress(OSError):
        os.chmod(path, stat.S_IRWXU)
sys.stdin.read()
for _ in range(50):
    shutil.rmtree(sys.argv[1], onexc=allow_removal)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Windows cannot replace a process, so this one waits, and the program cannot outlive it."""
    with handling(_FROM_KEYBOARD, lambda *_: None), contextlib.closing(job.Job()) as family:
        status = _start(family, command, environment).wait()
    end_alike(status)


def launch(
    command: Sequence[str],
    environment: Mapping[str, str],
    stdin: int | None = None,
    stdout: int | None = None,
) -> Ending:
    received: list[int] = []
    noting_signals = handling(_FROM_KEYBOARD, lambda number, _: received.append(number))
    with noting_signals, contextlib.closing(job.Job()) as family:
        meter, start = LoadMeter(), time.perf_counter()
        program = _start(family, command, environment, stdin, stdout)
        while program.returncode is None:
            family.sample()
            with contextlib.suppress(subprocess.TimeoutExpired):
                program.wait(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - start
        family.sample()
        cpu_seconds = family.cpu_seconds()
    # Wine's jobs count no time.
    foreign_cores = meter.foreign_seconds(cpu_seconds) / seconds if cpu_seconds else 0.0
    return Ending(program.returncode, seconds, family.peak_bytes, foreign_cores, next(iter(received), None))


def _start(
    family: job.Job,
    command: Sequence[str],
    environment: Mapping[str, str],
    stdin: int | None = None,
    stdout: int | None = None,
) -> "subprocess.Popen[bytes]":
    words = commands.resolved(command)
    try:
        program = subprocess.Popen(
            words,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            close_fds=False,
            creationflags=job.CREATE_SUSPENDED,
        )
    except OSError as error:  # Windows' own words may have a "%1" in them.
        raise StartError(error.errno, os.strerror(error.errno or 0)) from error
    family.adopt(program.pid)
    return program


def end_alike(status: int) -> NoReturn:
    sys.exit(ctypes.c_int32(status).value)  # Python 3.12 would make -1 of what does not fit.


def how_it_ended(status: int) -> str:
    return f"status {status}" if status < _FIRST_ERROR_STATUS else f"status 0x{status:08X}"


def redirecting_variables(_environ: Mapping[str, str], *, is_observed: bool = False) -> dict[str, str]:  # noqa: ARG001
    return {"ORT_DYLIB_PATH": str(library_path())}  # For Rust's ort.


def observing_variables(_environ: Mapping[str, str]) -> dict[str, str]:
    """Windows' loader offers no way in."""
    return {}


def start_remover(folder: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REMOVER, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=subprocess.CREATE_NO_WINDOW,  # A console of its own, which Ctrl-C does not reach.
    )


def is_readable(pipe: int) -> bool:
    waiting = DWORD()
    try:
        win32.peek_pipe(msvcrt.get_osfhandle(pipe), None, 0, None, ctypes.byref(waiting), None)
    except OSError:
        return True  # Its writer has gone.
    if not waiting.value:
        time.sleep(0.001)
    return waiting.value > 0
