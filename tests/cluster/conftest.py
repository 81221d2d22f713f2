import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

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
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            patch.delenv(name)
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "python"))
        yield


TWO_NODES = """
import sys
from unittest import mock
from ray.cluster_utils import Cluster

with mock.patch("ray._private.node.Node.start_api_server"):
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 2, "gcs_server_port": 6379})
second = cluster.add_node(num_cpus=1)
print(second.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def cluster(seclusion):  # noqa: ARG001
    """Two nodes, of two CPUs and of one. Gives the process that the second one's workers descend from."""
    with pytest.MonkeyPatch.context() as patch:
        # These keep this cluster, and whatever joins it, from looking for outside addresses.
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        subprocess.run([RAY, "get-auth-token", "--generate"], check=True, stdout=subprocess.DEVNULL)
        command = [sys.executable, "-c", TWO_NODES]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as nodes:
            yield int(nodes.stdout.readline())
