import os
import subprocess
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import parse


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that holds model.onnx, whose output is 7 for inputs of ones."""
    text = "g (float[n, 3] x) => (float[n, 1] y) { p = MatMul(x, w) y = Relu(p) }"
    onnx.save(parse(text, w=np.float32([[1], [2], [4]])), tmp_path / "model.onnx")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def output_of(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return output_of


@pytest.fixture(scope="session")
def compile_c(tmp_path_factory):
    """Builds run_model.c with ONNX Runtime's own header."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    header = next(cache.glob("sardonyx/onnxruntime-cpp/include/**/onnxruntime_c_api.h"), None)
    if header is None:
        pytest.skip("ONNX Runtime's headers are missing; `make ort-headers` fetches them.")

    def build(compiler, *flags):
        program = tmp_path_factory.mktemp("program") / "run_model"
        source = Path(__file__).with_name("run_model.c")
        subprocess.run([*compiler, f"-I{header.parent}", source, *flags, "-o", program], check=True)
        return program

    return build


@pytest.fixture(scope="session")
def program_for_onnxruntime(compile_c, tmp_path_factory):
    """Linked with Microsoft's library, which it finds by its RPATH."""
    package = Path(metadata.distribution("onnxruntime").locate_file("onnxruntime"))
    link = tmp_path_factory.mktemp("onnxruntime") / "libonnxruntime.so.1"
    link.symlink_to(next(package.glob("capi/libonnxruntime.so*")))
    return compile_c(["cc"], link, f"-Wl,--disable-new-dtags,-rpath,{link.parent}", "-pthread")
