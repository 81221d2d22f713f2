"""`sardonyx exec` and the stand-in that it puts in place. Microsoft's package is installed here."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from importlib import metadata
from pathlib import Path

import pytest

import sardonyx
from systems.marks import needs_redirect, needs_signals

SITE_PACKAGES = str(metadata.distribution("onnxruntime").locate_file(""))
PACKAGE = Path(sardonyx.__file__).parent
EXEC = [sys.executable, "-m", "sardonyx", "exec"]
WHICH = "import onnxruntime; print(onnxruntime.get_build_info().split()[0])"
#: What ONNX Runtime says under Wine.
WITHOUT_A_DISPLAY = "Failed to create DXGI factory.\n"


def run(command, environment, cwd=None):
    return subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, encoding="utf-8", timeout=60, check=False
    )


@pytest.fixture(scope="module")
def plain():
    return {**os.environ, "PYTHONPATH": str(PACKAGE.parent), "ORT_DISABLE_TELEMETRY": "1", "PYTHONUTF8": "1"}


@pytest.fixture(scope="module")
def redirected(plain):
    """The variables that a command gets, less the path by which the launcher found its own package."""
    listing = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    variables = json.loads(run([*EXEC, *listing], plain).stdout)
    assert plain.keys() <= variables.keys()
    first, kept = variables["PYTHONPATH"].split(os.pathsep)
    assert kept == plain["PYTHONPATH"]
    return {**variables, "PYTHONPATH": first}


@pytest.fixture
def python(redirected, tmp_path):
    def printed_by(script, *flags, after=None):
        path = os.pathsep.join(map(str, [redirected["PYTHONPATH"], *([after] if after else [])]))
        done = run(
            [sys.executable, *flags, "-c", textwrap.dedent(script)],
            {**redirected, "PYTHONPATH": path},
            tmp_path,
        )
        assert (done.returncode, done.stderr.replace(WITHOUT_A_DISPLAY, "")) == (0, "")
        return done.stdout.split()

    return printed_by


def test_arguments_and_the_status_pass_through(plain):
    script = "import sys; print(*sys.argv[1:]); sys.exit(7)"
    done = run([*EXEC, sys.executable, "-c", script, "--help", "--", "a  $b"], plain)
    assert (done.returncode, done.stdout) == (7, "--help -- a  $b\n")


@needs_signals
def test_a_closed_pipe_still_ends_the_program(plain):
    assert run([*EXEC, "--", "sh", "-c", "kill -PIPE $$"], plain).returncode == -signal.SIGPIPE


@pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), (__file__, 126)])
def test_a_command_that_cannot_start_gets_a_shells_status(plain, command, status):
    done = run([*EXEC, "--", command], plain)
    assert (done.returncode, f"Cannot run '{command}'" in done.stderr) == (status, True)


def test_children_get_sardonyx_even_with_microsofts_folder_in_front(python):
    child = f"import sys; sys.path.insert(0, {SITE_PACKAGES!r}); {WHICH}"
    assert python(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])") == [
        "Sardonyx"
    ]


def test_the_stand_in_has_sardonyxs_names_and_says_what_it_is(python):
    printed = python("""
        import importlib.metadata, onnxruntime, pickle, sardonyx
        from onnxruntime.capi import _pybind_state, onnxruntime_pybind11_state as state
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, SessionOptions
        for module in (onnxruntime, _pybind_state, state):
            assert all(getattr(module, name) is getattr(sardonyx, name) for name in sardonyx.__all__)
        assert "not Microsoft's" in onnxruntime.__doc__
        assert "not Microsoft's" in importlib.metadata.metadata("onnxruntime")["Summary"]
        print(sardonyx.__file__, onnxruntime.__version__, importlib.metadata.version("onnxruntime"))
    """)
    release = sardonyx.get_version_string()
    assert printed == [*sardonyx.__file__.split(), release, f"{release}+sardonyx"]


@pytest.mark.usefixtures("dense")
def test_microsofts_offline_tools_run_on_sardonyx(python):
    printed = python("""
        import importlib.util, logging, numpy as np, onnx, onnxruntime
        from onnxruntime import quantization
        from onnxruntime.tools import onnx_model_utils
        from onnxruntime.transformers import float16
        logging.disable()
        feed = {"x": np.linspace(-1, 1, 128, dtype=np.float32).reshape(2, 64)}

        class Reader(quantization.CalibrationDataReader):
            feeds = iter([feed])
            def get_next(self):
                return next(self.feeds, None)

        quantization.quantize_static("model.onnx", "static.onnx", Reader())
        quantization.quantize_dynamic("model.onnx", "dynamic.onnx")
        onnx.save(float16.convert_float_to_float16(onnx.load("model.onnx"), keep_io_types=True), "half.onnx")
        run = lambda name: onnxruntime.InferenceSession(name).run(None, feed)[0]
        for name in ("static.onnx", "dynamic.onnx", "half.onnx"):
            print(np.abs(run(name) - run("model.onnx")).max() / run("model.onnx").max())
        assert importlib.util.find_spec("onnxruntime.training") is None
    """)
    assert [0 < float(loss) < 0.2 for loss in printed] == [True] * 3


def test_microsofts_compiled_quantizers_work_without_their_runtime_in_the_process(python, plain):
    script = """
import sys, numpy as np, pytest
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
weights = np.random.default_rng(0).standard_normal((32, 2), np.float32)
codes, scales, zeros = np.zeros((2, 2, 8), np.uint8), np.zeros(4, np.float32), np.zeros(2, np.uint8)
with pytest.raises(TypeError):
    quantize_matmul_4bits(codes)
quantize_matmul_4bits(codes, weights, scales, zeros, 16, 2, 32, False)
filled = (codes, scales, zeros, *MatMulBnb4Quantizer(None, 1, 16).bnb4_block_quant(weights))
assert all(each.any() for each in filled)
files = [getattr(module, "__file__", None) or "" for module in sys.modules.values()]
is_loaded = any("pybind11_state" in file and not file.endswith(".py") for file in files)
print(is_loaded, *(each.tobytes().hex() for each in filled))
"""
    ours, theirs = python(script), run([sys.executable, "-c", script], plain).stdout.split()
    assert (ours[0], theirs[0], ours[1:]) == ("False", "True", theirs[1:])


def test_without_microsofts_package_an_offline_tool_fails_only_when_it_is_used(python):
    printed = python(f"""
        import runpy, sys, onnxruntime, pytest
        sys.path.remove({SITE_PACKAGES!r})
        import onnxruntime.tools.symbolic_shape_infer
        from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic
        from onnxruntime.transformers import optimizer
        from onnxruntime.transformers.io_binding_helper import TypeHelper

        class Reader(CalibrationDataReader):
            def __init__(self, kind: QuantType | None = QuantType.QInt8): ...

        inference = onnxruntime.tools.symbolic_shape_infer.SymbolicShapeInference
        for use in (quantize_dynamic, Reader, optimizer.optimize_model, inference.infer_shapes):
            with pytest.raises(ImportError, match="onnxruntime[.].* `pip install onnxruntime`"):
                use()
        with pytest.raises(SystemExit, match="quantization.preprocess is part of"):
            runpy.run_module("onnxruntime.quantization.preprocess")
        for name in ("tensor(float)", "tensor(bool)", "tensor(int64)"):
            print(TypeHelper.ort_type_to_numpy_type(name).__name__, TypeHelper.ort_type_to_onnx_type(name))
    """)
    assert printed == ["float32", "1", "bool", "9", "int64", "7"]


def test_an_existing_sitecustomize_still_runs(python, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('theirs'); mark = 5")
    script = f"import sitecustomize; print(sitecustomize.mark); {WHICH}"
    assert python(script, after=tmp_path / "site") == ["theirs", "5", "Sardonyx"]


def test_an_interpreter_without_a_build_is_told_so(redirected, tmp_path):
    # Microsoft's package is in view, and the only build is for another version.
    shutil.copytree(PACKAGE / "_stand_in", tmp_path / "sardonyx/_stand_in", copy_function=shutil.copy)
    (tmp_path / "sardonyx/_native.cpython-39-x86_64-linux-gnu.so").touch()
    path = os.pathsep.join([str(tmp_path / "sardonyx/_stand_in"), SITE_PACKAGES])
    done = run([sys.executable, "-S", "-c", WHICH], {**redirected, "PYTHONPATH": path}, "/")
    assert done.returncode == 1
    assert "has no build of Sardonyx that it can load" in done.stderr


@needs_redirect
@pytest.mark.parametrize("flag", ["-I", "-E"])
def test_microsofts_module_is_refused_where_pythonpath_is_ignored(redirected, flag):
    done = run([sys.executable, flag, "-c", WHICH], redirected)
    assert (done.returncode, done.stdout) == (1, "")
    assert "sardonyx exec refused" in done.stderr


@needs_redirect
def test_microsofts_c_library_gives_way_to_the_one_that_python_names(python):
    (theirs,) = Path(SITE_PACKAGES).glob("onnxruntime/capi/libonnxruntime.so*")
    printed = python(f"""
        import ctypes
        for path in ({str(theirs)!r}, {sardonyx.get_library_path()!r}):
            print(ctypes.cast(ctypes.CDLL(path).OrtGetApiBase, ctypes.c_void_p).value)
    """)
    assert printed[0] == printed[1]


def test_sardonyx_is_not_compared_with_itself(redirected, plain):
    path = os.pathsep.join([redirected["PYTHONPATH"], plain["PYTHONPATH"]])
    done = run([*EXEC[:-1], "verify", "m.onnx", "--vs", "onnxruntime"], {**redirected, "PYTHONPATH": path})
    assert (done.returncode, "Sardonyx's stand-in" in done.stderr) == (1, True)
