"""What `make dist` builds. Each package runs a model from outside the checkout."""

import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import sardonyx
from packaging_support import ROOT, SCRIPT, run_cpp_example, run_cpp_example_on_package

pytestmark = pytest.mark.heavy
VERSION = sardonyx.__version__


@pytest.fixture(scope="module")
def dist():
    subprocess.run(["make", "-C", ROOT, "dist"], check=True)

    def only(pattern):
        (found,) = (ROOT / "dist").glob(pattern)
        return found

    return only


def test_the_wheel_and_the_stand_in(dist, run):
    wheel = dist("sardonyx-*.whl")
    assert ("-cp312-abi3-" in wheel.name) == (sys.version_info >= (3, 12))
    run(sys.executable, "-m", "venv", "environment")
    run("environment/bin/pip", "install", wheel, dist("onnxruntime-*.whl"))
    assert run("environment/bin/python", "-c", SCRIPT) == "[[7.]]\n"
    assert run("environment/bin/python", "-c", SCRIPT.replace("sardonyx", "onnxruntime")) == "[[7.]]\n"
    assert run("environment/bin/sardonyx", "ops", "model.onnx") == "ai.onnx;21;MatMul,Relu\n"
    library = run("environment/bin/python", "-c", "import sardonyx; print(sardonyx.get_library_path())")
    assert Path(library.strip()).stat().st_size <= 8_000_000
    assert run_cpp_example_on_package(run, ["environment/bin/python"]) == "y: 7\n"


def test_the_sdist(dist, run):
    run(sys.executable, "-m", "venv", "environment")
    run("environment/bin/pip", "install", dist(f"sardonyx-{VERSION}.tar.gz"))
    assert run("environment/bin/python", "-c", SCRIPT) == "[[7.]]\n"


def test_the_debian_packages(dist, run, tmp_path):
    for package in dist("libsardonyx_*.deb"), dist("libsardonyx-onnxruntime_*.deb"):
        run("dpkg", "--extract", package, "root")
    assert "libstdc++6" in run("dpkg", "--field", dist("libsardonyx_*.deb"), "Depends")
    library = tmp_path / "root/usr/lib"
    assert (library / "libonnxruntime.so.1").samefile(library / "libsardonyx.so")
    assert run_cpp_example(run, f"-DCMAKE_PREFIX_PATH={tmp_path / 'root/usr'}") == "y: 7\n"


def test_the_archive_through_pkg_config(dist, run, tmp_path):
    archive = dist("sardonyx-*-linux-*.tar.gz")
    with tarfile.open(archive) as content:
        content.extractall(tmp_path, filter="data")
    library = tmp_path / archive.name.removesuffix(".tar.gz") / "lib"
    flags = run("pkg-config", "--cflags", "--libs", library / "pkgconfig/sardonyx.pc").split()
    run(
        "c++",
        "-std=c++20",
        ROOT / "examples/cpp/run_model.cc",
        *flags,
        f"-Wl,-rpath,{library}",
        "-o",
        "run_model",
    )
    assert run("./run_model", "model.onnx") == "y: 7\n"
