import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ADDRESS = "127.0.0.1:6379"
RAY = Path(sys.executable).with_name("ray")


@pytest.fixture(scope="module", autouse=True)
def seclusion():
    """Ray looks for outside addresses, so none of it may start where it could reach one."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    routes += [
        line for line in Path("/proc/net/ipv6_route").read_text().splitlines() if line.split()[-1] != "lo"
    ]
    if routes:
        pytest.fail("These tests need a network namespace that has only loopback: run `make test-ray`.")
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray") as home, pytest.MonkeyPatch.context() as patch:
        # Without this file, Ray asks metadata services which cloud it is on, even with reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            patch.delenv(name)
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "python"))
        yield


@pytest.fixture(scope="module")
def cluster(seclusion):  # noqa: ARG001
    """Two nodes, of two CPUs and of one. Gives their processes by name."""
    nodes = {}

    def start(name, *flags):
        log = Path(os.environ["HOME"], f"{name}.log")
        command = [RAY, "start", "--block", "--disable-usage-stats", *flags]
        with log.open("w") as file:
            node = subprocess.Popen([*command, "--object-store-memory=200000000"], stdout=file, stderr=file)
        nodes[name] = running.enter_context(node)
        running.callback(node.kill)
        deadline = time.monotonic() + 600
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    with contextlib.ExitStack() as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONUNBUFFERED", "1")
        subprocess.run([RAY, "get-auth-token", "--generate"], check=True, stdout=subprocess.DEVNULL)
        start("head", "--head", "--include-dashboard=false", "--num-cpus=2")
        start("second", f"--address={ADDRESS}", "--num-cpus=1")
        yield nodes
