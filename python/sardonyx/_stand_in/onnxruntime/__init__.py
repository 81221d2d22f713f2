"""Sardonyx under the name `onnxruntime`. This is not Microsoft's ONNX Runtime, and has none of its code."""

from . import _offline_tools, _sardonyx_loader

_sardonyx = _sardonyx_loader.load()

from sardonyx import *  # noqa: E402, F403

__all__ = _sardonyx.__all__
#: The release of ONNX Runtime whose interface this is, for programs that check it.
__version__: str = _sardonyx.get_version_string()
__sardonyx_version__: str = _sardonyx.__version__

capi = _sardonyx_loader.alias_package("sardonyx.capi", f"{__name__}.capi")
_offline_tools.make_importable()
