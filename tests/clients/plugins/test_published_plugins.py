"""Plugin libraries from PyPI, each in an environment of its own beside Microsoft's onnxruntime."""

from pathlib import Path

import numpy as np
import pytest

from sardonyx._measure.agreement import difference
from sardonyx._measure.runtimes import Runtime
from zoo import WORKLOADS

pytestmark = pytest.mark.heavy

PROGRAM = Path(__file__).with_name("run_on_plugin.py")
#: Each plugin's version, and the newest onnxruntime that it allows.
VERSIONS = {
    "nxrt-ep-cpu": ("0.1.0.dev6", "onnxruntime==1.32.0"),
    "onnxruntime-ep-openvino": ("1.8.1", "onnxruntime==1.32.0"),
    "onnxruntime-ggml": ("0.2.0", "onnxruntime<1.31"),
}


@pytest.mark.parametrize(
    ("package", "provider"),
    [
        ("nxrt-ep-cpu", "cpu_ep"),
        ("onnxruntime-ggml", "ggml"),
        ("onnxruntime-ep-openvino", "OpenVINOExecutionProvider"),
    ],
)
def test_minilm_runs_wholly_on_the_plugin(compare, client_python, tmp_path, package, provider):
    version, runtime = VERSIONS[package]
    workload = WORKLOADS["minilm-16"]
    feed = workload.feeds()[0]
    np.savez(tmp_path / "feed.npz", **feed)
    python = client_python(package, f"{package}=={version}", runtime)
    command = [python, PROGRAM, package.replace("-", "_"), workload.model(), tmp_path / "feed.npz"]
    results = compare(package, version, command, python=True)

    if "openvino" in package and "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        assert results == {"devices": [0]}
        pytest.skip("the plugin registers, but serves only Intel's processors, in either runtime")
    assert results["provider"] == [provider]
    on_cpu = Runtime.named("onnxruntime").module.InferenceSession(workload.model()).run(None, feed)[0]
    assert difference(np.float32(results["output"]), on_cpu) <= workload.tolerance
