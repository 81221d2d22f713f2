"""Each way of installing Sardonyx runs a model from outside the checkout. All but one compile the engine."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import parse

ROOT = Path(__file__).parents[2]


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


def run_cpp_example(run, *definitions):
    run("cmake", "-S", ROOT / "examples/cpp", "-B", "example", "-G", "Ninja", *definitions)
    run("cmake", "--build", "example")
    return run("example/run_model", "model.onnx")


def test_find_package(run, tmp_path):
    run("cmake", "--install", ROOT / "build/dev", "--prefix", tmp_path / "prefix")
    assert run_cpp_example(run, f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}") == "y: 7\n"


@pytest.mark.heavy
def test_fetch_content(run):
    assert run_cpp_example(run, f"-DSARDONYX_GIT_URL={ROOT.as_uri()}") == "y: 7\n"


@pytest.mark.heavy
@pytest.mark.parametrize("source", [str(ROOT), f"git+{ROOT.as_uri()}"], ids=["folder", "git"])
def test_pip_install(run, source):
    run(sys.executable, "-m", "venv", "environment")
    run("environment/bin/pip", "install", source)
    script = (
        "import sardonyx as ort; print(ort.InferenceSession('model.onnx').run(None, {'x': [[1, 1, 1]]})[0])"
    )
    assert run("environment/bin/python", "-c", script) == "[[7.]]\n"
    assert "MatMul" in run("environment/bin/sardonyx", "inspect", "model.onnx")
