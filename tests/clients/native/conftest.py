from pathlib import Path

import onnxruntime
import pytest


@pytest.fixture(scope="session")
def onnxruntime_library():
    """Microsoft's library, for the clients that bring none."""
    (library,) = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*")
    return library
