"""These tests run on Windows' Python, with the wheel installed. tools/test-windows sets that up."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build/windows"


@pytest.fixture(scope="session")
def wheels():
    return {wheel.name.partition("-")[0]: wheel for wheel in (BUILD / "wheels").glob("*.whl")}


@pytest.fixture(scope="session")
def materials():
    return json.loads((BUILD / "materials.json").read_text())


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in the test's folder, as in an activated environment, and checks its status."""
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=";")
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")

    def finished(*command, status=0, **options):
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=300, check=False, **options
        )
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-4000:]
        return done

    return finished


@pytest.fixture
def python_with_stand_in(run, wheels, tmp_path):
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "switched")
    python = tmp_path / "switched/Scripts/python.exe"
    run(python, "-m", "pip", "install", "--no-index", "--no-compile", *wheels.values())
    return python
