"""Finds the `sardonyx` package, which under `sardonyx exec` may belong to another environment."""

import importlib.util
import pkgutil
import sys
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path
from types import ModuleType

_OLDEST_PYTHON = (3, 10)
_OLDEST_STABLE_ABI = (3, 12)
_STABLE_SUFFIXES = (".abi3.so", ".pyd")


def _fits_this_interpreter(package: Path) -> bool:
    has_stable_abi = sys.version_info >= _OLDEST_STABLE_ABI and "free-threading" not in sys.version
    usable = [suffix for suffix in EXTENSION_SUFFIXES if has_stable_abi or suffix not in _STABLE_SUFFIXES]
    built = any((package / f"_native{suffix}").exists() for suffix in usable)
    return built and sys.version_info >= _OLDEST_PYTHON


def _import_from(package: Path) -> None:
    """Leaves `sys.path` alone, so that NumPy and all else stay the program's own."""
    spec = PathFinder.find_spec("sardonyx", [str(package.parent)])
    assert spec is not None
    assert spec.loader is not None
    sys.modules["sardonyx"] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules["sardonyx"]
        raise


def load() -> ModuleType:
    """The Sardonyx that this stand-in lies in, if this interpreter can load it; else its own."""
    around = Path(__file__).absolute().parent.parent.parent
    try:
        if "sardonyx" not in sys.modules and around.name == "sardonyx" and _fits_this_interpreter(around):
            _import_from(around)
        return importlib.import_module("sardonyx")
    except ImportError as error:
        raise ImportError(
            f"'onnxruntime' stands for Sardonyx here, but {sys.executable} (Python {sys.version.split()[0]}) "
            f"has no build of Sardonyx that it can load: {error}. Install Sardonyx with that interpreter's "
            "pip; it needs Python 3.10 or newer."
        ) from error


def alias_package(name: str, alias: str) -> ModuleType:
    """Makes a package and its modules importable under another name, as the very same objects."""
    sys.modules[alias] = package = importlib.import_module(name)
    for module in pkgutil.iter_modules(package.__path__):
        sys.modules[f"{alias}.{module.name}"] = importlib.import_module(f"{name}.{module.name}")
    return package
