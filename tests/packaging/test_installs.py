"""Each way of installing Sardonyx runs a model from outside the checkout. The heavy ones compile it."""

import sys

import pytest

from packaging_support import ROOT, SCRIPT, run_cpp_example, run_cpp_example_on_package


def test_find_package(run, tmp_path):
    run("cmake", "--install", ROOT / "build/dev", "--prefix", tmp_path / "prefix")
    assert run_cpp_example(run, f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}") == "y: 7\n"


def test_the_python_package_serves_cpp(run):
    assert (
        run_cpp_example_on_package(run, ["env", f"PYTHONPATH={ROOT / 'python'}", sys.executable]) == "y: 7\n"
    )


def test_the_tools_that_install_compilers_start_on_a_bare_python(run):
    path = f"PYTHONPATH={ROOT / 'bench'}:{ROOT / 'tools'}"
    run("env", path, sys.executable, "-S", "-c", "import dist, toolchains, wine_setup")


@pytest.mark.heavy
def test_fetch_content(run):
    assert run_cpp_example(run, f"-DSARDONYX_GIT_URL={ROOT.as_uri()}") == "y: 7\n"


@pytest.mark.heavy
@pytest.mark.parametrize("source", [str(ROOT), f"git+{ROOT.as_uri()}"], ids=["folder", "git"])
def test_pip_install(run, source):
    run(sys.executable, "-m", "venv", "environment")
    run("environment/bin/pip", "install", source)
    assert run("environment/bin/python", "-c", SCRIPT) == "[[7.]]\n"
    assert "MatMul" in run("environment/bin/sardonyx", "inspect", "model.onnx")
    script = "import ctypes; print(ctypes.CDLL('libonnxruntime.so.1').OrtGetApiBase.__name__)"
    assert (
        run("environment/bin/sardonyx", "exec", "environment/bin/python", "-c", script) == "OrtGetApiBase\n"
    )
