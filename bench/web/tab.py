"""A runtime with onnxruntime-web's interface in a tab of its own, called with NumPy's arrays."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from playwright.sync_api import Browser, Page

#: The folder that a server must have at its root.
PAGE = Path(__file__).with_name("page")

_NIBBLES = {"int4": np.dtype(ml_dtypes.int4), "uint4": np.dtype(ml_dtypes.uint4)}

Arrays = Mapping[str, NDArray[Any]]


def _encode(array: NDArray[Any]) -> dict[str, Any]:
    if array.dtype.kind in "OU":
        return {"type": "string", "dims": array.shape, "data": array.ravel().tolist()}
    data = array.tobytes()
    if array.dtype.name in _NIBBLES:
        nibbles = np.frombuffer(data + b"\0" * (array.size % 2), np.uint8) & 15
        data = (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    return {"type": array.dtype.name, "dims": array.shape, "data": base64.b64encode(data).decode()}


def _decode(tensor: Mapping[str, Any]) -> NDArray[Any]:
    kind, dims = tensor["type"], tensor["dims"]
    if kind == "string":
        return np.array(tensor["data"], object).reshape(dims)
    data = np.frombuffer(base64.b64decode(tensor["data"]), np.uint8)
    if kind in _NIBBLES:
        data = np.stack([data & 15, data >> 4], axis=1).ravel()[: math.prod(dims)]
    return np.asarray(data.view(_NIBBLES.get(kind, kind)).reshape(dims))


def encode(arrays: Arrays) -> dict[str, Any]:
    """The form that page/tensors.js reads."""
    return {name: _encode(array) for name, array in arrays.items()}


def decode(tensors: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: _decode(tensor) for name, tensor in tensors.items()}


class Tab:
    def __init__(self, page: Page) -> None:
        self.page = page

    def call(self, module: str, function: str, *arguments: Any) -> Any:
        """Awaits a function that the module at this URL exports. Arguments and the result are JSON."""
        # One string crosses Playwright's protocol far faster than a tree of values.
        result = self.page.evaluate(
            """async ([module, name, json]) =>
                JSON.stringify((await (await import(module))[name](...JSON.parse(json))) ?? null)""",
            [module, function, json.dumps(arguments)],
        )
        return json.loads(result)


@contextmanager
def open_tab(browser: Browser, url: str) -> Iterator[Tab]:
    """A page with a process and caches of its own, so nothing has been fetched or compiled for it."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url)
        yield Tab(page)
