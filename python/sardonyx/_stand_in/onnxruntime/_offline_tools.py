"""ONNX Runtime's packages for preparing models: Microsoft's own where they are installed, else placeholders.

Programs import these at the top of a module and seldom call them, so a missing one fails only when used.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NoReturn

_PACKAGES = ("datasets", "quantization", "tools", "transformers")


def _microsofts_package() -> "Path | None":
    folders = (Path(entry or ".", "onnxruntime") for entry in sys.path if isinstance(entry, str))
    return next((each.absolute() for each in folders if (each / "quantization/__init__.py").is_file()), None)


def _is_tool(name: str) -> bool:
    top, _, rest = name.partition(".")
    return top == "onnxruntime" and rest.partition(".")[0] in _PACKAGES


def _remedy(name: str) -> str:
    return (
        f"{name} is part of ONNX Runtime's offline tools, which are in Microsoft's package. 'onnxruntime' "
        "stands for Sardonyx here, and that package is not installed. Run `pip install onnxruntime` in an "
        "environment without Sardonyx's stand-in; the tools then work under `sardonyx exec` too."
    )


def _placeholder(owner: str, name: str) -> type:
    if name.startswith("_"):  # Tools such as `inspect` probe for these.
        raise AttributeError(f"{owner} has no attribute {name!r}")
    return _Placeholder(name, (), {"__module__": owner, "_full_name": f"{owner}.{name}"})


class _Placeholder(type):
    """Stands for a function, class, constant or module. It can be a base class, default or annotation."""

    _full_name: str

    def __getattr__(cls, name: str) -> type:
        return _placeholder(cls._full_name, name)

    def __call__(cls, *_arguments: object, **_keywords: object) -> NoReturn:
        raise ImportError(_remedy(cls._full_name))

    __getitem__ = __iter__ = __call__


class _InstalledTools:
    @staticmethod
    def find_spec(name: str, _path: object = None, _target: object = None) -> "ModuleSpec | None":
        package = _microsofts_package() if _is_tool(name) and name.count(".") == 1 else None
        if package is None:
            return None
        from ._compiled_quantizers import lend_from

        lend_from(package)
        return PathFinder.find_spec(name, [str(package)])


class _MissingTools:
    """A finder and its loader."""

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> "ModuleSpec | None":
        if not _is_tool(name) or _microsofts_package() is not None:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=not name.endswith(".__main__"))

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _placeholder(module.__name__, name)

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        return compile(f"raise SystemExit({_remedy(name.removesuffix('.__main__'))!r})", name, "exec")


def make_importable() -> None:
    sys.meta_path.insert(0, _InstalledTools)
    # Last, so that the modules which the stand-in does have are found first.
    sys.meta_path.append(_MissingTools())
