"""Execution provider plugins that were built for ONNX Runtime."""

import os

from sardonyx import _native


def register_execution_provider_library(name: str, path: str | os.PathLike[str], /) -> None:
    """Loads a plugin library, whose devices then join `get_ep_devices()`.

    `name` identifies the library; its providers choose their own names.
    """
    _native.register_library(name, os.fspath(path))


def unregister_execution_provider_library(name: str, /) -> None:
    """Takes the library's devices off the list. Sessions that use them go on working."""
    _native.unregister_library(name)
