"""Plugin libraries from PyPI, each in an environment of its own beside Microsoft's onnxruntime."""

from pathlib import Path

import numpy as np
import pytest

from sardonyx._measure.agreement import difference
from sardonyx._measure.runtimes import Runtime
from zoo import WORKLOADS, lavapipe

pytestmark = pytest.mark.heavy

PROGRAM = Path(__file__).with_name("run_on_plugin.py")
#: Each plugin's version, and the newest onnxruntime that it allows.
VERSIONS = {
    "nxrt-ep-cpu": ("0.1.0.dev6", "onnxruntime==1.32.0"),
    "onnxruntime-ep-openvino": ("1.8.1", "onnxruntime==1.32.0"),
    "onnxruntime-ep-webgpu": ("0.4.0", "onnxruntime==1.32.0"),
    "onnxruntime-ggml": ("0.2.0", "onnxruntime<1.31"),
}


@pytest.fixture
def run_on_plugin(compare, client_python, tmp_path):
    """Runs a workload on a plugin in both runtimes, which must agree."""

    def run(package, name, *options, env=None):
        version, runtime = VERSIONS[package]
        np.savez(tmp_path / "feed.npz", **WORKLOADS[name].feeds()[0])
        python = client_python(package, f"{package}=={version}", runtime)
        command = [python, PROGRAM, package.replace("-", "_"), WORKLOADS[name].model(), tmp_path / "feed.npz"]
        return compare(package, version, [*command, *options], python=True, env=env)

    return run


def assert_right(results, provider, name):
    workload = WORKLOADS[name]
    on_cpu = Runtime.named("onnxruntime").module.InferenceSession(workload.model())
    assert results["provider"] == [provider]
    assert (
        difference(np.float32(results["output"]), on_cpu.run(None, workload.feeds()[0])[0])
        <= workload.tolerance
    )


@pytest.mark.parametrize(
    ("package", "provider"),
    [
        ("nxrt-ep-cpu", "cpu_ep"),
        ("onnxruntime-ggml", "ggml"),
        ("onnxruntime-ep-openvino", "OpenVINOExecutionProvider"),
    ],
)
def test_minilm_runs_wholly_on_the_plugin(run_on_plugin, package, provider):
    results = run_on_plugin(package, "minilm-16")
    if "openvino" in package and "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        assert results == {"devices": [0]}
        pytest.skip("the plugin registers, but serves only Intel's processors, in either runtime")
    assert_right(results, provider, "minilm-16")


@pytest.mark.parametrize("workload", ["resnet50", "minilm-16"])
def test_models_run_wholly_on_webgpu(run_on_plugin, workload):
    """Its kernels, its device memory and the NHWC layout. Debian's lavapipe is too old for it."""
    software = {"VK_DRIVER_FILES": lavapipe.driver_manifest(), "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
    results = run_on_plugin("onnxruntime-ep-webgpu", workload, '{"enableInt64": "1"}', env=software)
    assert_right(results, "WebGpuExecutionProvider", workload)
