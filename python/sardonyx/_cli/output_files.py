"""Writes results to files, each whole or not at all."""

import contextlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from sardonyx import _native
from sardonyx._cli.terminal import CommandError, to_json


class _Stream(io.RawIOBase):
    def __init__(self, file: _native.AtomicFile) -> None:
        self._file = file

    def write(self, content: Any, /) -> int:
        piece = bytes(content)
        self._file.write(piece)
        return len(piece)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yields a new file, which takes the place of `path` once it is complete, as a saved model does."""
    with contextlib.closing(_native.AtomicFile(path)) as file:
        yield cast("IO[bytes]", _Stream(file))
        file.commit()


def check_output_path(path: Path, output_count: int) -> None:
    """Refuses before the run what `write_outputs` could not do after it."""
    if path.suffix.lower() not in (".npz", ".npy", ".json"):
        raise CommandError(f"--output takes a file that ends in .npz, .npy or .json; got '{path}'.")
    if path.suffix.lower() == ".npy" and output_count != 1:
        raise CommandError(f"An .npy file holds one output, not {output_count}. Use .npz, or --only NAME.")
    if not path.parent.is_dir():
        raise CommandError(f"Cannot write {path}: the folder {path.parent} does not exist.")


def write_outputs(path: Path, outputs: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".json":
            file.write(to_json(outputs).encode())
        elif path.suffix.lower() == ".npy":
            _write_array(file, *next(iter(outputs.items())))
        else:
            # numpy.savez would take an output named "file" for its own argument.
            with zipfile.ZipFile(file, "w") as archive:
                for name, value in outputs.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        _write_array(member, name, value)


def _write_array(file: IO[bytes], name: str, value: Any) -> None:
    if not isinstance(value, np.ndarray):
        raise CommandError(f"Output '{name}' is not a tensor, so NumPy's formats cannot hold it. Use .json.")
    if value.dtype.type.__module__ == "ml_dtypes":
        value = value.view(f"V{value.itemsize}")
    if value.dtype == object:
        if any(text.endswith("\0") for text in value.flat):
            raise CommandError(
                f"A string of output '{name}' ends in NUL, which NumPy's formats drop. Use .json."
            )
        value = value.astype(str)
    np.save(file, value, allow_pickle=False)
