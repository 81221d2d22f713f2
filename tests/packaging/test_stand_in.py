"""The `onnxruntime` distribution, built and installed."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import sardonyx

ROOT = Path(__file__).parents[2]


def test_the_stand_in_installs_as_onnxruntime(tmp_path):
    options = ["--no-deps", "--no-build-isolation", "--no-compile", f"--target={tmp_path}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT / "stand-in"], check=True)
    (installed,) = importlib.metadata.distributions(path=[str(tmp_path)])
    (under_exec,) = importlib.metadata.distributions(path=[str(ROOT / "python/sardonyx/_stand_in")])
    for field in ("Name", "Version", "Summary"):
        assert installed.metadata[field] == under_exec.metadata[field]
    assert installed.requires == [f"sardonyx=={sardonyx.__version__}"]

    script = "import onnxruntime.backend, sardonyx; print(onnxruntime.OrtValue is sardonyx.OrtValue)"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT / "python")])}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "True\n"


def test_a_copy_builds_the_whole_package_or_says_why_not(tmp_path):
    def build(copy):
        command = [
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--no-deps",
            "--no-build-isolation",
            "-w",
            copy,
            copy,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    broken = build(shutil.copytree(ROOT / "stand-in", tmp_path / "with-link", symlinks=True))
    assert broken.returncode != 0
    assert "copy it with `cp -RL`" in broken.stderr
    assert build(shutil.copytree(ROOT / "stand-in", tmp_path / "whole")).returncode == 0
    with zipfile.ZipFile(next(tmp_path.glob("whole/*.whl"))) as wheel:
        assert "onnxruntime/__init__.py" in wheel.namelist()


def test_sardonyxs_wheel_holds_all_that_exec_needs(tmp_path):
    options = ["--no-deps", "--no-build-isolation", "-Cwheel.cmake=false", "-Cwheel.platlib=true"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, "-w", tmp_path, ROOT], check=True)
    files = (ROOT / "python/sardonyx/_stand_in").rglob("*")
    built = (".pyc", ".so")
    needed = {str(f.relative_to(ROOT / "python")) for f in files if f.is_file() and f.suffix not in built}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if "/_stand_in/" in name} == needed
