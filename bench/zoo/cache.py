"""The folder that holds everything the zoo downloads or makes."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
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


def cached_folder(name: str, recipe: Sequence[str], build: Callable[[Path], object]) -> Path:
    """A folder of the cache, which `build` creates if it is missing. Each `recipe` has its own."""
    digest = hashlib.sha256(" ".join(recipe).encode()).hexdigest()[:8]
    folder = cache_root() / f"{name}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    # An environment cannot be renamed into place, so a lock and a marker stand in for an atomic write.
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        marker = folder / ".complete"
        if not marker.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            marker.touch()
    return folder
