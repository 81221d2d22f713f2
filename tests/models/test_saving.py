"""Every workload, once saved, loads in ONNX Runtime and agrees with its source."""

import onnxruntime
import pytest

import sardonyx
import zoo
from zoo.inputs.decoding import run_by_name

LIGHT = {"minilm-16", "silero-vad", "magika"}


def interface(session):
    values = session.get_inputs() + session.get_overridable_initializers() + session.get_outputs()
    return [(value.name, value.type, value.shape) for value in values]


def steps(session):
    return sorted(node.op_type for node in session.placement())


@pytest.mark.parametrize(
    "name", [name if name in LIGHT else pytest.param(name, marks=pytest.mark.heavy) for name in zoo.WORKLOADS]
)
def test_saved_model(load, name, tmp_path):
    # Saving must not change what ONNX Runtime makes of the model, so no other model stands in for it.
    model = load(name, oracle=None)
    options = sardonyx.SessionOptions()
    options.optimized_model_filepath = str(path := tmp_path / "saved.onnx")
    sardonyx.InferenceSession(model.workload.model(), options)
    ours = sardonyx.InferenceSession(path)
    theirs = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    path.unlink()

    assert interface(theirs) == interface(model.reference)
    assert theirs.get_modelmeta().custom_metadata_map == model.reference.get_modelmeta().custom_metadata_map
    assert interface(ours) == interface(model.session)
    assert steps(ours) == steps(model.session)
    for feed in model.workload.feeds():
        model.compare(run_by_name(theirs, feed), run_by_name(model.reference, feed))
        model.compare(run_by_name(ours, feed), run_by_name(model.session, feed))
