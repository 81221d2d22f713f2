"""Every workload loads and agrees once ONNX Runtime has saved it: at each level, and in its own format."""

import shutil

import pytest

import sardonyx
import zoo
from peer_files import LEVELS, saved_by_peer
from zoo.inputs.decoding import run_by_name

LIGHT = {"silero-vad", "magika"}
#: Each level as ONNX; and as .ort without rewrites, and with all that its converter makes.
FILES = [*((level, "onnx") for level in LEVELS), ("none", "ort"), ("all", "ort")]
#: Their channels fit either size of block, and their weights are random, so loading warns that it guesses.
BLOCK_SIZE_UNTOLD = {"convnext-tiny", "swin-tiny", "clap-audio"}


def names(values):
    return [(value.name, value.type) for value in values]


@pytest.mark.parametrize(
    "name", [name if name in LIGHT else pytest.param(name, marks=pytest.mark.heavy) for name in zoo.WORKLOADS]
)
def test_saved_by_onnx_runtime(load, name, tmp_path, capfd):
    model = load(name)
    feeds = model.workload.feeds()
    expected = [run_by_name(model.reference, feed) for feed in feeds]
    # What it saves still names the source's external data.
    if (weights := model.workload.model().with_suffix(".onnx.data")).exists():
        shutil.copy(weights, tmp_path)
    for level, suffix in FILES:
        path = saved_by_peer(model.workload.model(), tmp_path / f"{level}.{suffix}", level)
        session = sardonyx.InferenceSession(path)
        path.unlink()
        assert names(session.get_inputs()) == names(model.session.get_inputs()), path.name
        for feed, outputs in zip(feeds, expected, strict=True):
            model.compare(run_by_name(session, feed), outputs)
    assert ("session.nchwc_block_size" in capfd.readouterr().err) == (name in BLOCK_SIZE_UNTOLD)
