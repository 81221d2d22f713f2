"""Every workload agrees with ONNX Runtime on the inputs that the benchmark times."""

import pytest

import zoo

LIGHT = {"minilm-16", "minilm-128", "silero-vad", "magika"}


@pytest.mark.parametrize(
    "name", [name if name in LIGHT else pytest.param(name, marks=pytest.mark.heavy) for name in zoo.WORKLOADS]
)
def test_benchmark_feeds(load, name):
    model = load(name)
    feeds = model.workload.feeds()
    # The repeat meets buffers that an earlier run has dirtied.
    for feed in [*feeds, feeds[0]]:
        model.check(feed)
