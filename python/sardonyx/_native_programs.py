"""The shared library in this package, and how native programs are made to load it."""

from collections.abc import Mapping
from pathlib import Path

from sardonyx import _native
from sardonyx._system import LIBRARY

_FOLDER = Path(__file__).absolute().parent / "lib"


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
    return _native.auditing_variables(str(_packaged("redirect.so").parent), environ)
