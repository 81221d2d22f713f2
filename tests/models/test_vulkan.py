"""Real models, wholly on Vulkan, against the CPU."""

import pytest

import sardonyx
import zoo
from support import assert_same
from vulkan.on_device import VULKAN, session

heavy = pytest.mark.heavy


@pytest.mark.parametrize(
    "name",
    [
        "minilm-16",
        *(
            pytest.param(name, marks=heavy)
            for name in ["minilm-128", "minilm-fp16", "mobilenetv2", "resnet18", "resnet50", "vit-base"]
        ),
    ],
)
def test_model_runs_wholly_on_vulkan(name):
    workload = zoo.WORKLOADS[name]
    device = session(str(workload.model()))
    assert {row.provider for row in device.placement()} == {VULKAN}
    feed = workload.feeds()[0]
    assert_same(
        device.run(None, feed),
        sardonyx.InferenceSession(workload.model()).run(None, feed),
        workload.tolerance,
    )
