"""Says why ONNX Runtime's packages for preparing models cannot be imported."""

import sys
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

_PACKAGES = ("datasets", "quantization", "tools", "transformers")


class _OfflineTools:
    """A finder and its loader. The error waits for the loader, so that `find_spec` can still be asked."""

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> "ModuleSpec | None":
        parts = name.split(".")
        loader: Any = self
        is_tool = len(parts) > 1 and parts[0] == "onnxruntime" and parts[1] in _PACKAGES
        return ModuleSpec(name, loader) if is_tool else None

    def create_module(self, spec: ModuleSpec) -> NoReturn:
        raise ImportError(
            f"{spec.name} is one of ONNX Runtime's offline tools, which are out of scope for Sardonyx, and "
            "'onnxruntime' stands for Sardonyx here. Prepare the model with Microsoft's package, in another "
            "environment or without `sardonyx exec`; Sardonyx can run the resulting .onnx file.",
            name=spec.name,
        )

    exec_module = create_module


def explain_absence() -> None:
    # Last, so that the modules which the stand-in does have are found first.
    sys.meta_path.append(_OfflineTools())
