"""Runs at the start of every interpreter of an observed program, which has this folder first on PYTHONPATH.

Interpreters from Python 3.8 on run it, and most of them never load a model, so it does little until one does.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

# pathlib would add several milliseconds to each start.
_FOLDER = os.path.dirname(__file__)  # noqa: PTH120
_MODULES_WITH_SESSIONS = ("onnxruntime.capi.onnxruntime_inference_collection", "sardonyx._session")


def _observe(module: object) -> None:
    from importlib.util import module_from_spec

    spec = PathFinder.find_spec("_sardonyx_observer", [_FOLDER])
    assert spec is not None
    assert spec.loader is not None
    observer = module_from_spec(spec)
    spec.loader.exec_module(observer)
    observer.observe(module)


class _ObservingFinder:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, _target: object = None
    ) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name in _MODULES_WITH_SESSIONS else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: execute(module) or _observe(module)  # type: ignore[method-assign, func-returns-value]
        return spec


sys.meta_path.insert(0, _ObservingFinder)

# Makes way for the module of this name that the interpreter would have run without this one.
sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
_this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
