"""Reads inputs from .npy, .npz, .pb and JSON."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from sardonyx import Error, _native
from sardonyx._cli.terminal import CommandError
from sardonyx._conversion import split_type

_FORMATS = (".npy", ".npz", ".pb", ".json")
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def read_inputs(source: str) -> tuple[Any, str | None]:
    """Gives the content of a file, or of JSON written in place, and the name that the file has for it.

    The content of an .npz file is a dict by name.
    """
    path = Path(source)
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        try:
            return json.loads(source, object_pairs_hook=_without_repeats), None
        except ValueError:
            raise CommandError(
                f"'{source}' is neither JSON nor a file of type {', '.join(_FORMATS)}."
            ) from None
    try:
        if suffix == ".json":
            return _read_json(path), None
        if suffix == ".pb":
            name, array = _native.read_tensor_proto(path.read_bytes())
            return array, name
        return _read_numpy(path), None
    except (Error, ValueError, EOFError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise CommandError(f"Cannot read {path} as {suffix}: {error}") from None


def _read_json(path: Path) -> Any:
    content = path.read_bytes()
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file in that encoding.") from None


def _read_numpy(path: Path) -> Any:
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("numpy.save or numpy.savez did not write it.")
        file.seek(0)
        loaded = np.load(file, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise CommandError(f"The key '{key}' stands twice in one JSON object. Remove one of them.")
        entries[key] = value
    return entries


def restore_types(value: Any, declared: str) -> Any:
    """Puts back what a file's format cannot hold: NaN and numeric keys in JSON, ml_dtypes' types in .npy."""
    kind, content = split_type(declared)
    if kind == "optional":
        return restore_types(value, content)
    if isinstance(value, list):
        return [restore_types(item, content if kind == "seq" else declared) for item in value]
    if kind == "map" and isinstance(value, dict) and not content.startswith("string"):
        return {int(key) if key.removeprefix("-").isdecimal() else key: item for key, item in value.items()}
    if kind != "tensor":
        return value
    if isinstance(value, str) and content != "string" and value in _NOT_FINITE:
        return float(value)
    if isinstance(value, np.ndarray) and value.dtype.type is np.void and not value.dtype.names:
        dtype = _native.dtype_named(content)
        if dtype.type.__module__ == "ml_dtypes" and dtype.itemsize == value.itemsize:
            return value.view(dtype)
    return value
