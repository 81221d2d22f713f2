"""Tables, JSON, progress and errors. Text from a model is shown as it is, never interpreted."""

import contextlib
import io
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from sardonyx import Error
from sardonyx._measure.agreement import widened

#: For a code page without lines, where rich would draw a grid.
_ASCII_HEAD = box.Box(str(box.SIMPLE_HEAD).replace("\N{BOX DRAWINGS LIGHT HORIZONTAL}", "-"), ascii=True)


class CommandError(Exception):
    """The command cannot go on. The message names the cause and the remedy."""


def printable(text: object) -> str:
    """Spells out control characters, with which a model's names could drive the terminal."""
    return "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1]
        for character in str(text)
    )


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # In a file or a pipe, a row stays on one line.
    return console


def say(text: object, style: str = "", *, stderr: bool = False) -> None:
    _console(stderr=stderr).print(Text(printable(text), style), soft_wrap=True)


def warn_of_busy_machine(foreign_cores: float) -> None:
    say(
        f"The machine is too busy for these times: other work took {foreign_cores:.1f} of its cores. "
        "Measure again when it is quiet.",
        "yellow",
        stderr=True,
    )


def show_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with ">" aligns its column to the right."""
    rule = _ASCII_HEAD if _console().options.ascii_only else box.SIMPLE_HEAD
    table = Table(box=rule, show_edge=False, padding=(0, 0, 0, 1), show_header=any(headers))
    for header in headers:
        if header.startswith(">"):
            table.add_column(Text(header[1:]), justify="right", no_wrap=True)
        else:
            table.add_column(Text(header), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    say(title, "bold")
    _console().print(table)
    print()


def jsonable(value: Any) -> Any:
    """Arrays become lists. NaN and the infinities, which JSON lacks, become strings."""
    if isinstance(value, np.ndarray):
        exact = value.dtype.kind in "biuOU" or "int" in value.dtype.name
        return jsonable((value if exact else widened(value)).tolist())
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, complex):
        return jsonable([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def to_json(value: Any) -> str:
    return json.dumps(jsonable(value), allow_nan=False)


def show_json(value: Any) -> None:
    print(to_json(value))


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Shows a bar if standard error is a terminal. Yields a function that takes the share done."""
    console = _console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    # Seldom redrawn, because the work is often being timed.
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=3, disable=not console.is_terminal
    ) as display:
        task = display.add_task(printable(description), total=None)
        yield lambda share: display.update(task, total=1, completed=share)


def report_failure(command: Callable[[], int | None]) -> int:
    """Runs a command, and turns whatever it raises into one message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return command() or 0
    except KeyboardInterrupt:
        return 130
    except (CommandError, Error) as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except Exception as error:  # noqa: BLE001
        message = f"{type(error).__name__}: {error}"
    say(f"Error: {message}", "red", stderr=True)
    return 1
