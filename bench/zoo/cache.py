"""The folder that holds everything the zoo downloads or makes."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path


class ZooError(RuntimeError):
    """A model or an input could not be brought into the cache."""


def cache_root() -> Path:
    return Path(os.environ.get("SARDONYX_CACHE") or "~/.cache/sardonyx").expanduser().absolute()


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The cache's file `name`, made by `write` if it is missing.

    `write` gets a path in an empty scratch folder, and the file is renamed into place afterwards, so an
    interrupted or concurrent run never leaves half a file under the final name.
    """
    path = cache_root() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            write(draft)
            draft.replace(path)
    return path
