import os
import subprocess
import sys
import textwrap

import pytest

from sardonyx._measure.runtimes import Runtime


@pytest.fixture(params=["sardonyx", "onnxruntime"])
def ort(request):
    """Each runtime in turn, for behaviour that must be the same in both."""
    return Runtime.named(request.param).module


@pytest.fixture
def python():
    """Runs a script in a fresh interpreter, requires a clean exit, and returns what it printed."""

    def run(script, **variables):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
        environment["PYTHONIOENCODING"] = "utf-8"
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(
            command, env=environment, capture_output=True, encoding="utf-8", timeout=60, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
