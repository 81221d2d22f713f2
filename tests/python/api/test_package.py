"""The package as a whole: its import, its functions and its ONNX backend."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx
from api.models import PAIR, X, identity
from sardonyx import backend


def test_running_a_model_imports_nothing_heavy(python):
    printed = python(f"""
        import sys, numpy, sardonyx
        sardonyx.InferenceSession({identity("float16[1]")!r}).run(None, {{"x": [1]}})
        sardonyx.InferenceSession({PAIR!r}).run(None, dict.fromkeys("xy", numpy.ones(1, "f")))
        print(sorted({{"typer", "rich", "onnx", "ml_dtypes", "concurrent"}} & sys.modules.keys()))
    """)
    assert printed == "[]"


def test_the_version_is_the_distributions():
    project = (Path(__file__).parents[3] / "pyproject.toml").read_text()
    assert re.findall(r'^version = "(.*)"', project, re.MULTILINE) == [sardonyx.__version__]


def test_the_stub_names_what_the_native_module_has():
    stub = Path(sardonyx.__file__).with_name("_native.pyi").read_text()
    declared = re.findall(r"(?<!@type_check_only\n)^(?:def|class) (\w+)", stub, re.MULTILINE)
    assert set(declared) == {name for name in dir(sardonyx._native) if not name.startswith("_")}


def test_the_cpu_comes_first():
    assert (sardonyx.get_available_providers()[0], sardonyx.get_device()) == ("CPUExecutionProvider", "CPU")


def test_the_default_severity_silences_warnings(capfd):
    def warning():
        sardonyx.InferenceSession(PAIR, providers=["AbsentProvider", "CPUExecutionProvider"])
        return capfd.readouterr().err

    sardonyx.set_default_logger_severity(3)
    try:
        assert warning() == ""
    finally:
        sardonyx.set_default_logger_severity(2)
    assert "AbsentProvider" in warning()
    with pytest.raises(ValueError, match="4 \\(fatal\\); got 7"):
        sardonyx.set_default_logger_severity(7)


@pytest.mark.parametrize("inputs", [[X, -X], {"y": -X, "x": X}])
def test_the_backend_runs_a_model(inputs):
    outputs = backend.prepare(onnx.load_from_string(PAIR), rtol=1e-3).run(inputs)
    assert (outputs[0].tolist(), outputs["product"].tolist()) == ([0, 0, 0], [-1, -4, -9])


def test_the_backend_runs_a_node():
    (output,) = backend.run_node(onnx.helper.make_node("Relu", ["x"], ["y"]), [X])
    np.testing.assert_array_equal(output, np.maximum(X, 0), strict=True)


def test_the_backend_refuses_other_devices_and_extra_inputs():
    assert backend.supports_device("CPU")
    with pytest.raises(ValueError, match="CUDA"):
        backend.prepare(PAIR, "CUDA")
    with pytest.raises(ValueError, match="2 inputs; got 3"):
        backend.run_model(onnx.load_from_string(PAIR), [X, X, X])
