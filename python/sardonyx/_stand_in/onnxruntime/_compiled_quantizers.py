"""The functions with which Microsoft's tools quantise weights in blocks.

They are compiled into Microsoft's module, which has a whole runtime in it and stays out of a process under
`sardonyx exec`. So they run in another process, for which this file is the script.
"""

import atexit
import functools
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

_NAMES = (
    *("quantize_matmul_2bits", "quantize_matmul_4bits", "quantize_matmul_8bits", "quantize_matmul_bnb4"),
    *("quantize_qdq_matmul_2bits", "quantize_qdq_matmul_4bits"),
)
#: The others are the arrays that a function fills, and numbers.
_WEIGHTS = 1
_lock = threading.Lock()


def lend_from(package: Path) -> None:
    state = sys.modules["onnxruntime.capi._pybind_state"]
    for name in _NAMES:
        setattr(state, name, functools.partial(_call, package, name))


@functools.cache
def _helper(package: Path, _process_id: int) -> "subprocess.Popen[bytes]":
    """A forked child starts its own."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_AUDIT"}
    helper = subprocess.Popen(
        [sys.executable, "-I", __file__, str(package.parent)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**environment, "ORT_DISABLE_TELEMETRY": "1"},
    )
    atexit.register(helper.communicate)
    return helper


def _call(package: Path, name: str, *arguments: Any) -> Any:
    with _lock:
        helper = _helper(package, os.getpid())
        try:
            _send((name, arguments), cast(IO[bytes], helper.stdin))
            result, filled = pickle.load(cast(IO[bytes], helper.stdout))
        except BaseException as error:
            helper.kill()  # Its next reply would be to this call.
            _helper.cache_clear()
            if isinstance(error, EOFError | OSError):
                raise RuntimeError(f"The process that ran {name} from {package} has ended.") from None
            raise
    if isinstance(result, Exception):
        raise result
    for position, array in filled.items():
        arguments[position][...] = array
    return result


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(folder: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path.insert(0, folder)
    from onnxruntime.capi import _pybind_state

    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        name, arguments = pickle.load(requests)
        try:
            result = getattr(_pybind_state, name)(*arguments)
        except Exception as error:  # noqa: BLE001
            result = error if type(error).__module__ == "builtins" else RuntimeError(str(error))
        arrays = {position: each for position, each in enumerate(arguments) if isinstance(each, np.ndarray)}
        arrays.pop(_WEIGHTS, None)
        _send((result, arrays), replies)


if __name__ == "__main__":
    _serve(sys.argv[1])
