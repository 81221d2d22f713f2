"""What `compare` and `exec --report` share: a run with its journal, and the words for it."""

import dataclasses
import errno
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, NoReturn, TypeAlias

import typer

from sardonyx._cli import terminal, units
from sardonyx._compare.journal import Journal, ModelRecord
from sardonyx._system import programs
from sardonyx._system.ending import Ending, StartError

Command: TypeAlias = Annotated[list[str], typer.Argument(metavar="[--] COMMAND...")]

NO_SESSION = (
    "No session reached Sardonyx. The command loads no model, or it has ONNX Runtime linked statically, "
    "or it clears its environment."
)


@dataclasses.dataclass(frozen=True)
class ObservedRun:
    #: Its time leaves out the observers' own.
    ending: Ending
    models: list[ModelRecord]


def observe(
    command: Sequence[str],
    environment: Mapping[str, str],
    journal: Journal,
    stdin: int | None = None,
    stdout: int | None = None,
) -> ObservedRun:
    try:
        ending = programs.launch(command, environment, stdin, stdout)
    except StartError as error:
        refuse_to_start(command, error)
    own_seconds = min(journal.own_seconds(), ending.seconds)
    return ObservedRun(dataclasses.replace(ending, seconds=ending.seconds - own_seconds), journal.models())


def refuse_to_start(command: Sequence[str], error: OSError) -> NoReturn:
    """Exits with a shell's status for it."""
    terminal.say(f"Error: Cannot run '{command[0]}': {error.strerror}.", "red", stderr=True)
    raise typer.Exit(127 if error.errno == errno.ENOENT else 126) from None


def warn_unless_switched(command: Sequence[str]) -> None:
    if reason := programs.why_not_switched(command):
        terminal.say(f"Warning: {reason}", "yellow", stderr=True)


def model_names(records: Sequence[ModelRecord]) -> list[str]:
    """As much of the end of each path as tells it from the others."""
    paths = {record.path for record in records if record.path}

    def name(path: Path) -> str:
        others = paths - {path}
        endings = (path.parts[-length:] for length in range(1, len(path.parts)))
        unique = (parts for parts in endings if all(other.parts[-len(parts) :] != parts for other in others))
        return str(Path(*next(unique, path.parts)))

    return [
        name(record.path) if record.path else f"{units.size(record.size)} in memory" for record in records
    ]


def warn_of_unused_labels(labels: Collection[str], records: Sequence[ModelRecord]) -> None:
    for label in sorted(set(labels) - {record.label for record in records}):
        terminal.say(
            f"No model's file has the stem '{label}', for which an option was given.", "yellow", stderr=True
        )
