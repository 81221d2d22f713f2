import json

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from zoo.inputs import files


def test_names_the_types_of_real_files(load):
    model = load("magika")
    labels = json.loads(files.MAGIKA_CONFIG.path().read_bytes())["target_labels_space"]
    for kinds in (["python"], list(files.SAMPLES), ["wav", "json"]):
        (scores,) = model.check(files.magika_feed(map(files.sample, kinds))).values()
        assert [labels[best] for best in scores.argmax(axis=1)] == kinds


def fragments(size):
    return files.magika_feed(files.sample(kind)[:size] for kind in files.SAMPLES)


def test_short_files_are_padded(load):
    # Fragments also give uncertain scores, which show errors that a saturated softmax hides.
    model = load("magika")
    for size in (700, 1500):
        model.check(fragments(size))


def in_double_precision(path):
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float64)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.DOUBLE
    return ReferenceEvaluator(model)


def test_files_that_are_mostly_padding_agree_with_double_precision(load):
    # The model takes a variance as E[x^2] - E[x]^2, which cancels on such input. ONNX Runtime is then itself
    # off by up to 1.5e-3, so it cannot be the judge.
    model = load("magika")
    exact = in_double_precision(model.workload.model())
    for size in (12, 300):
        feed = fragments(size)
        (actual,), (expected,) = model.session.run(None, feed), exact.run(None, feed)
        model.compare({"scores": actual}, {"scores": expected.astype(np.float32)})
