"""The folder in which the observers keep account of one run. python/observer/journal.cc writes to it."""

import contextlib
import os
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sardonyx._system.programs import start_remover

_TOTALS = struct.Struct("4q")
_TALLY = struct.Struct("13q")


@dataclass(frozen=True)
class Activity:
    """A model's loads, or its calls."""

    #: Those that ended, in success or not.
    count: int
    failed: int
    #: Those that were under way when their process ended.
    unfinished: int
    seconds: float
    first_error: str | None


@dataclass(frozen=True)
class ModelRecord:
    """What all of a run's sessions did with one model."""

    folder: Path
    #: None for a model given as bytes.
    path: Path | None
    content_hash: str
    size: int
    #: The file's time of change, in nanoseconds.
    modified: int
    has_given_weights: bool
    runtime: str
    loads: Activity
    calls: Activity

    @property
    def label(self) -> str:
        return self.path.stem if self.path else ""


class Journal:
    def __init__(self, folder: Path, *, room_for_models: int = 0, room_for_samples: int = 0) -> None:
        """The rooms are the bytes that may be recorded."""
        self.folder = folder
        folder.mkdir()
        (folder / "totals").write_bytes(_TOTALS.pack(room_for_models, room_for_samples, 0, 0))

    def own_seconds(self) -> float:
        """How long the observers held the program up."""
        return float(_TOTALS.unpack((self.folder / "totals").read_bytes())[2] / 1e9)

    def models(self) -> list[ModelRecord]:
        """In the order in which they were first loaded."""
        # A process may have been killed while it made an entry, of which "source" is the last part.
        found = [_read_model(source.parent) for source in self.folder.glob("*/source")]
        return [record for _, record in sorted(found, key=lambda each: each[0])]


def _read_model(folder: Path) -> tuple[int, ModelRecord]:
    counters = _TALLY.unpack((folder / "tally").read_bytes())
    first_seen, size, modified, has_given_weights, _ = counters[8:]
    source = os.fsdecode((folder / "source").read_bytes())
    return first_seen, ModelRecord(
        folder=folder,
        path=Path(source) if source else None,
        content_hash=folder.name.partition("-")[0],
        size=size,
        modified=modified,
        has_given_weights=bool(has_given_weights),
        runtime=(folder / "runtime").read_text(errors="replace"),
        loads=_activity(counters[:4], folder / "load-error"),
        calls=_activity(counters[4:8], folder / "call-error"),
    )


def _activity(counters: tuple[int, ...], error: Path) -> Activity:
    begun, ended, failed, nanoseconds = counters
    message = error.read_text("utf-8", errors="replace").strip() if error.exists() else None
    return Activity(ended, failed, begun - ended, nanoseconds / 1e9, message)


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """A folder that only this user can read, and that is removed even if this process is killed."""
    folder = tempfile.mkdtemp(prefix="sardonyx-")
    with start_remover(folder):
        yield Path(folder).absolute()
