"""Libraries of custom operators that were built for ONNX Runtime."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sardonyx import _native

#: A library's path, and the config entries that it was shown.
_Registration = tuple[str, dict[str, str]]


class CustomOperators:
    """The operators of some libraries. It never changes, and unpickling loads the libraries again."""

    def __init__(self, registrations: Sequence[_Registration] = ()) -> None:
        self._registrations: tuple[_Registration, ...] = ()
        self._holder = _native.Options()
        for path, config in registrations:
            self._register(path, config)

    def with_library(self, path: str | os.PathLike[str], config: dict[str, str]) -> "CustomOperators":
        """These and the library's. The library may read `config`, and add to it."""
        more = CustomOperators()
        more._registrations = self._registrations
        self.lend_to(more._holder)
        # A name that is no file here is left to the system's loader.
        file = Path(os.fsdecode(path))
        more._register(str(file.absolute()) if file.is_file() else os.fsdecode(path), dict(config))
        config.update(more._holder.config)
        return more

    def lend_to(self, engine: _native.Options) -> None:
        engine.take_custom_operators(self._holder)

    def _register(self, path: str, config: dict[str, str]) -> None:
        self._holder.config = config
        self._holder.register_custom_ops_library(path)
        self._registrations += ((path, config),)

    def __deepcopy__(self, _memo: object) -> "CustomOperators":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return CustomOperators, (self._registrations,)
