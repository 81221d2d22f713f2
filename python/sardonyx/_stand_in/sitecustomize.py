"""Runs at the start of every interpreter under `sardonyx exec`, which puts this folder first on PYTHONPATH.

That alone makes `onnxruntime` the stand-in. This keeps it so when a program puts other folders in front.
Interpreters of any version run it, so it uses nothing newer than Python 3.6.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

# pathlib would add several milliseconds to each start.
_FOLDER = os.path.dirname(__file__)  # noqa: PTH120


class _StandInFinder:
    @staticmethod
    def find_spec(name: str, _path: object = None, _target: object = None) -> "ModuleSpec | None":
        return PathFinder.find_spec(name, [_FOLDER]) if name == "onnxruntime" else None


def _run_hidden_sitecustomize() -> None:
    """Runs the module of this name that the interpreter would have run without this one."""
    folders = [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100
    here = os.path.abspath(_FOLDER)  # noqa: PTH100
    later = [folder for folder in folders[folders.index(here) :] if folder != here] if here in folders else []
    spec = PathFinder.find_spec(__name__, later)
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def _take_the_name_of_the_dll() -> None:
    """Windows gives native code that asks for onnxruntime.dll the one that the process has already."""
    try:
        import ctypes

        ctypes.CDLL(os.path.join(os.path.dirname(_FOLDER), "onnxruntime.dll"))  # noqa: PTH118, PTH120
    except (ImportError, OSError) as error:
        print(f"sardonyx exec: native code in {sys.executable} keeps ONNX Runtime: {error}", file=sys.stderr)


if sys.platform == "win32":
    _take_the_name_of_the_dll()

try:
    _run_hidden_sitecustomize()
finally:
    # Afterwards, to come before any finder that the other module adds.
    sys.meta_path.insert(0, _StandInFinder)
