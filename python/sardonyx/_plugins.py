"""Lets installed packages register providers, through the entry-point group `sardonyx.plugins`."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING

from sardonyx import _native
from sardonyx._registration import PluginContext
from sardonyx._system import after_fork

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP = "sardonyx.plugins"


class _Loader:
    def __init__(self) -> None:
        self._started = False
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        # Other threads wait until the plugins are in, while a plugin may create sessions of its own.
        self._lock = threading.RLock()

    def load_once(self) -> None:
        with self._lock:
            if self._started:
                return
            self._started = True
            if any(map(_may_hold_plugins, sys.path)):
                for entry in _entry_points():
                    _load(entry)


def _may_hold_plugins(folder: str) -> bool:
    """Spares most programs importlib.metadata, which takes longer to import than a small model to load."""
    try:
        names = os.listdir(folder or ".")  # noqa: PTH208
    except OSError as error:
        return isinstance(error, NotADirectoryError)  # A zip file.
    packages = (name for name in names if name.lower().endswith((".dist-info", "egg-info")))
    return any(_names_the_group(f"{folder or '.'}/{name}/entry_points.txt") for name in packages)


def _names_the_group(path: str) -> bool:
    # With a hundred packages, pathlib and buffering would take as long as a cached model does.
    if not os.access(path, os.F_OK):
        return False
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return _GROUP.encode() in file.readall()
    except OSError:
        return False


def _entry_points() -> list[EntryPoint]:
    from importlib.metadata import entry_points

    try:
        return sorted(entry_points(group=_GROUP), key=lambda entry: entry.name)
    except Exception as error:  # noqa: BLE001
        _native.log_warning(f"No plugins are loaded, because some package's metadata is damaged: {error!r}")
        return []


def _load(entry: EntryPoint) -> None:
    context = PluginContext(f"plugin {entry.name!r}")
    try:
        target = entry.load()
        getattr(target, "register", target)(context)
    except (Exception, SystemExit) as error:  # noqa: BLE001
        for registration in context._made:
            registration.undo()
        _native.log_warning(
            f"The plugin {entry.name!r} ({entry.value}) is skipped, because it failed: {error!r}"
        )


load_plugins = _Loader().load_once
