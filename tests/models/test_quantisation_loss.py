"""Flipped roundings force a loose bound between runtimes on 8-bit models. Their average loss is steady."""

import numpy as np
import onnxruntime
import pytest

import zoo
from zoo.inputs import images, text

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize(
    ("name", "original", "make_feed"),
    [
        pytest.param("minilm-int8", "minilm-128", lambda: text.bert_passage(text.MINILM, 256), id="minilm"),
        pytest.param(
            "resnet50-qdq",
            "resnet50",
            lambda: {"pixel_values": images.photographs(8, 224, 224)},
            id="resnet50",
        ),
    ],
)
def test_as_near_to_the_float_model_as_onnxruntime(load, name, original, make_feed):
    model, feed = load(name), make_feed()
    (exact,) = onnxruntime.InferenceSession(zoo.WORKLOADS[original].model()).run(None, feed)
    (actual,) = model.check(feed).values()
    (expected,) = model.reference.run(None, feed)
    assert np.linalg.norm(actual - exact) < 1.15 * np.linalg.norm(expected - exact)
