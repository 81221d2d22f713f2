import os
import subprocess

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
