"""One real reduced build, made by `make reduced`."""

import ctypes
import os
import subprocess

import numpy as np
import onnx
import pytest

from packaging_support import ROOT
from peer_files import STORED
from support import parse, random

pytestmark = pytest.mark.heavy

# The operators of ResNet-50.
NETWORK = """g (float[n, 8, h, w] x) => (float[n, 4] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, filters)
    s = Add(c, x)
    r = Relu(s)
    m = MaxPool<kernel_shape = [2, 2]>(r)
    p = GlobalAveragePool(m)
    f = Flatten(p)
    y = Gemm(f, weights)
}"""


def make_reduced(**variables):
    command = ["make", "-C", ROOT, "reduced", *(f"{name}={value}" for name, value in variables.items())]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reduced build")
    (folder / "models").mkdir()
    model = parse(NETWORK, opset=17, filters=random(8, 8, 3, 3), weights=random(8, 4))
    onnx.save(model, folder / "models/network.onnx")
    (folder / "types.config").write_text('ai.onnx;17;ArgMax{"inputs": {"0": ["float"]}}')
    result = make_reduced(
        MODELS=folder / "models",
        CONFIG=folder / "types.config",
        OUT=folder / "out",
        OPTIONS="-DSARDONYX_WERROR=ON",
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return folder / "out", result.stdout


def failure_on(built, tmp_path, model, *inputs):
    (tmp_path / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    command = [ROOT / "build/reduced/prove", tmp_path / "model.onnx", tmp_path / "trace", "run", *inputs]
    environment = os.environ | {"LD_LIBRARY_PATH": str(built[0] / "lib")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    return result.stderr


def test_it_is_proved_and_takes_the_full_builds_steps(built):
    assert "network.onnx: runs, with the full build's results." in built[1]
    assert "may be slower" not in built[1]


def test_it_leaves_a_small_library_with_headers_and_config(built):
    out = built[0]
    assert {path.name for path in out.iterdir()} == {"include", "lib", "share", "operators.config"}
    assert (out / "include/sardonyx/sardonyx.h").is_file()
    assert "Conv,Flatten,Gemm" in (out / "operators.config").read_text()
    assert (out / "lib/libsardonyx.so").stat().st_size <= 1_500_000
    assert ctypes.CDLL(str(out / "lib/libsardonyx.so")).OrtGetApiBase() != 0


def test_it_names_the_lines_that_another_model_needs(built, tmp_path):
    text = (
        "g (float[2] x) => (float[2] y) { a = Tanh(x) b = com.microsoft.Gelu(a) c = Relu(b) y = Softmax(c) }"
    )
    message = failure_on(built, tmp_path, parse(text, opset=13))
    assert "Add these lines:\nai.onnx;13;Softmax,Tanh\ncom.microsoft;1;Gelu\nto the build's config" in message


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("version-6.ort", "-DSARDONYX_ORT_FORMAT=ON"),
        ("blocks-of-8.onnx", "\ncom.microsoft.nchwc;1;AveragePool,Conv,"),
    ],
)
def test_it_names_what_the_files_of_onnx_runtime_need(built, tmp_path, name, remedy):
    assert remedy in failure_on(built, tmp_path, (STORED / name).read_bytes())


def test_it_names_a_type_that_was_left_out(built, tmp_path):
    np.int16([1, 2]).tofile(tmp_path / "x")
    model = parse("g (int16[2] x) => (int64[1] y) { y = ArgMax(x) }")
    message = failure_on(built, tmp_path, model, "x", "2", tmp_path / "x")
    assert "Add int16_t to the type lists" in message


def test_a_bad_config_builds_nothing(tmp_path):
    (tmp_path / "bad.config").write_text("ai.onnx;17;Conv\nai.onnx;17;Rellu\n")
    result = make_reduced(CONFIG=tmp_path / "bad.config", OUT=tmp_path / "out")
    assert result.returncode != 0
    assert "bad.config:2: Sardonyx has no operator 'Rellu'" in result.stderr
    assert list((tmp_path / "out").iterdir()) == []
