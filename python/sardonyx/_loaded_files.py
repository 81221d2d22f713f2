"""Holds a session that is loaded again to the files that it was first loaded from."""

import contextlib
from pathlib import Path
from typing import Any, NoReturn

from sardonyx import _native
from sardonyx.capi.onnxruntime_pybind11_state import Fail


class LoadedFiles:
    """A file is known by its inode and timestamps. A pickle may meet a copy, so it knows the content too."""

    def __init__(self) -> None:
        self._identities: dict[Path, str] = {}
        self._digests: dict[Path, str] = {}

    def holds(self, path: str) -> bool:
        return _native.file_identity(Path(path)) in self._identities.values()

    def require_unchanged(self) -> None:
        for path, identity in self._identities.items():
            present = _native.file_identity(path)
            if present in (identity, None):  # Loading reports a missing file.
                continue
            if path not in self._digests or _digest(path, present) != self._digests[path]:
                _refuse(path)
            self._identities[path] = present

    def follow(self, loaded: dict[Path, str]) -> None:
        """Takes the files of a load that has just ended."""
        for path, identity in loaded.items():
            if self._identities.get(path, identity) != identity:
                _refuse(path)
        self._identities = loaded

    def __getstate__(self) -> dict[str, Any]:
        for path, identity in self._identities.items():
            if path not in self._digests and (digest := _digest(path, identity)):
                self._digests[path] = digest
        return vars(self)


def _digest(path: Path, identity: str) -> str | None:
    """None unless it is that version of the file from start to end."""
    import hashlib

    digest = hashlib.sha256()
    with contextlib.suppress(OSError):
        if _native.file_identity(path) == identity:
            with path.open("rb") as file:
                while piece := file.read(1 << 20):
                    digest.update(piece)
            return digest.hexdigest() if _native.file_identity(path) == identity else None
    return None


def _refuse(path: Path) -> NoReturn:
    raise Fail(f"'{path}' has changed since it was loaded. Create a new session.")
