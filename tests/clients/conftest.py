"""Runs unmodified clients of ONNX Runtime twice: as they are, and under `sardonyx exec`.

A program prints JSON as its last line: {"results": {NAME: nested lists}, "seconds": its work's time}.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import sardonyx
from sardonyx._measure.agreement import DEFAULT_TOLERANCE, difference
from zoo import environments
from zoo.cache import cached_folder

# The package under test, without a PYTHONPATH that would show it to the client.
EXEC = (
    *(sys.executable, "-c", "import sys; sys.path[0] = sys.argv.pop(1); import sardonyx._cli as c; c.main()"),
    *(Path(sardonyx.__file__).parents[1], "exec", "--"),
)
ENVIRONMENT = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
ENVIRONMENT.pop("PYTHONPATH", None)

# Each matches the real path of a loaded file.
ONNXRUNTIME_FILE = re.compile(r"/(onnxruntime_pybind11_state[^/]*|libonnxruntime(-[0-9a-f]+)?\.so[.\d]*)$")
# In capi/, ONNX Runtime's own library has a version in its name.
SARDONYX_LIBRARY = re.compile(r"/libsardonyx[^/]*$|/sardonyx/lib/[^/]*$|/capi/libonnxruntime\.so$")
SARDONYX_MODULE = re.compile(r"/sardonyx/_native\.[^/]*$")

TABLE = pytest.StashKey[list[str]]()


@dataclass
class Run:
    results: dict
    work_seconds: float
    process_seconds: float


def run_program(command, environment, cwd):
    start = time.perf_counter()
    done = subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=900, check=False
    )
    elapsed = time.perf_counter() - start
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-6000:]}"
    report = json.loads(done.stdout.splitlines()[-1])
    return Run(report["results"], report["seconds"], elapsed)


def run_traced(launcher, command, environment, cwd):
    """Also returns the libraries that the program and its children loaded, by the loader's account."""
    with tempfile.TemporaryDirectory() as logs:
        tracing = ("env", "LD_DEBUG=libs", f"LD_DEBUG_OUTPUT={logs}/log")
        run = run_program([*launcher, *tracing, *command], environment, cwd)
        trace = "".join(log.read_text() for log in Path(logs).iterdir())
    return run, {os.path.realpath(Path(cwd, name)) for name in re.findall(r"calling init: (.+)", trace)}


def assert_agree(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name in expected:
        ours, theirs = np.array(actual[name]), np.array(expected[name])
        assert theirs.size, f"{name} is empty, so nothing is compared"
        if "f" in (ours.dtype.kind, theirs.dtype.kind):
            error = difference(ours.astype(float), theirs.astype(float))
            assert error <= tolerance, f"{name} is off by {error:.1e} of its largest value"
        else:
            assert actual[name] == expected[name], name


def time_in_turns(command, environment, cwd, seconds):
    """The best time on ONNX Runtime over the best on Sardonyx: of the work, and of the whole process."""
    # The launcher's own start is no part of the client's time.
    listing = subprocess.check_output([*EXEC, "env", "-0"], env=environment, text=True)
    redirected = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
    pairs, deadline = [], time.monotonic() + seconds
    while not pairs or time.monotonic() < deadline:
        pairs.append([run_program(command, each, cwd) for each in (environment, redirected)])
    theirs, ours = np.min([[(run.work_seconds, run.process_seconds) for run in pair] for pair in pairs], 0)
    return theirs / ours


@pytest.fixture
def compare(request, tmp_path):
    """Runs a command on both runtimes, requires the same results, and returns Sardonyx's.

    Floats may differ by `tolerance` of the largest; all else must be equal. `client` and `version` name the
    row of the table. `python` says that the client uses the Python module, not the C library. `launcher` is
    what precedes the command to make it use Sardonyx.
    """

    def on_both(
        client,
        version,
        command,
        *,
        python=False,
        env=None,
        cwd=None,
        tolerance=DEFAULT_TOLERANCE,
        launcher=EXEC,
    ):
        environment = {**ENVIRONMENT, **{name: str(value) for name, value in (env or {}).items()}}
        cwd = cwd or tmp_path
        theirs, loaded = run_traced((), command, environment, cwd)
        assert any(map(ONNXRUNTIME_FILE.search, loaded)), "ONNX Runtime was not loaded for the reference"
        assert not any(SARDONYX_LIBRARY.search(file) or SARDONYX_MODULE.search(file) for file in loaded)

        ours, loaded = run_traced(launcher, command, environment, cwd)
        assert any(map((SARDONYX_MODULE if python else SARDONYX_LIBRARY).search, loaded)), loaded
        assert not [
            file for file in loaded if ONNXRUNTIME_FILE.search(file) and not SARDONYX_LIBRARY.search(file)
        ]
        assert_agree(ours.results, theirs.results, tolerance)

        if request.config.getoption("--time-clients") and launcher is EXEC:
            work, process = time_in_turns(command, environment, cwd, request.config.getoption("--seconds"))
            row = f"| {client} | {version} | {work:.2f} | {process:.2f} |"
            request.config.stash.setdefault(TABLE, []).append(row)
        return ours.results

    return on_both


@pytest.fixture(scope="session")
def client_folder():
    """A folder under ~/.cache/sardonyx/clients that `build(folder)` fills once for each `recipe`."""

    def folder(name, recipe, build):
        def create(path):
            path.mkdir()
            build(path)

        return cached_folder(f"clients/{name}", recipe, create)

    return folder


@pytest.fixture(scope="session")
def client_python():
    return environments.client_python


def pytest_addoption(parser):
    parser.addoption("--time-clients", action="store_true", help="Also print a table of speed ratios.")
    parser.addoption(
        "--seconds", type=float, default=5, help="Start no further pair of timed runs after this."
    )


def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash.get(TABLE, None):
        terminalreporter.section("time on ONNX Runtime over time on Sardonyx")
        header = ["| Client | Version | Work | Whole process |", "|---|---|---|---|"]
        terminalreporter.write_line("\n".join([*header, *rows]))
