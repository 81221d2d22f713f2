"""The shared library in this package, and how native programs are made to load it."""

import os
from collections.abc import Mapping
from pathlib import Path

from sardonyx._system import LIBRARY

_FOLDER = Path(__file__).absolute().parent / "lib"

# With an audit module, glibc sizes thread-local storage before it has seen a program's libraries. Its usual
# reserve is too small for some of them, such as jemalloc.
_THREAD_STORAGE_RESERVE = "glibc.rtld.optional_static_tls=8192"


def _packaged(name: str, folder: Path = _FOLDER) -> Path:
    path = folder / name
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is missing. Reinstall sardonyx, or run `make build` in its repository."
        )
    return path


def library_path() -> Path:
    """The library that exports ONNX Runtime's C ABI. Its folder has it under ONNX Runtime's names too."""
    return _packaged(LIBRARY, _FOLDER.parent)


def include_folder() -> Path:
    return _packaged("include", _FOLDER.parent)


def auditing_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those that have the dynamic loader consult redirect.so."""
    redirect = str(_packaged("redirect.so"))
    if os.pathsep in redirect:
        raise ValueError(
            f"The dynamic loader cannot take {redirect}, because the path holds '{os.pathsep}'. "
            "Install sardonyx in another folder."
        )

    def preceding(first: str, variable: str) -> str:
        others = [item for item in environ.get(variable, "").split(os.pathsep) if item not in ("", first)]
        return os.pathsep.join([first, *others])

    return {
        "LD_AUDIT": preceding(redirect, "LD_AUDIT"),
        "SARDONYX_LIBRARY_FOLDER": str(_FOLDER),
        "GLIBC_TUNABLES": preceding(_THREAD_STORAGE_RESERVE, "GLIBC_TUNABLES"),
    }
