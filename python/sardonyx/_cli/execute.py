"""`sardonyx exec`: runs a program written for ONNX Runtime on Sardonyx."""

import os
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from sardonyx._cli import terminal
from sardonyx._native_programs import redirecting_variables

_STAND_IN = Path(__file__).parents[1] / "_stand_in"
# A shell's statuses for a command that it cannot start.
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


def _python_variables(environment: Mapping[str, str]) -> dict[str, str]:
    folder = str(_STAND_IN)
    if os.pathsep in folder:
        raise terminal.CommandError(
            f"Sardonyx is installed in {_STAND_IN.parent}, and PYTHONPATH cannot hold a path with "
            f"'{os.pathsep}' in it. Install it elsewhere."
        )
    inherited = environment.get("PYTHONPATH")
    others = [entry for entry in inherited.split(os.pathsep) if entry != folder] if inherited else []
    return {"PYTHONPATH": os.pathsep.join([folder, *others])}


def execute(command: Annotated[list[str], typer.Argument(metavar="[--] COMMAND...")]) -> None:
    """Run a program written for ONNX Runtime, and its children, on Sardonyx."""
    environment = {**os.environ, **_python_variables(os.environ), **redirecting_variables(os.environ)}
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        terminal.say(f"Error: Cannot run '{command[0]}': {error.strerror}.", "red", stderr=True)
        raise typer.Exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE) from None
