"""A run that fails speaks of the model's own nodes and shapes, whatever the optimiser has made of them."""

import numpy as np
import onnx
import pytest

import sardonyx
from support import PLAIN, parse, random, session

WEIGHTS = {"w": random(8, 3, 3, 3), "deep": random(8, 1, 3, 3), "mix": random(8, 8, 1, 1)}


def named(model):
    for node in model.graph.node:
        node.name = f"the_{node.output[0]}"
    return model


def message_of(loaded, feed):
    with pytest.raises(sardonyx.InvalidArgument) as caught:
        loaded.run(None, feed)
    return str(caught.value)


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    ("ending", "x", "other", "expected"),
    [
        (
            "y = Relu(c)",
            (1, 5, 9, 7),
            (1,) * 4,
            "Conv node 'the_c' with inputs (float[1, 5, 9, 7], float[8, 3, 3, 3])",
        ),
        (
            "s = Add(c, other) y = Relu(s)",
            (1, 3, 9, 7),
            (1, 8, 6, 5),
            "Add node 'the_s' with inputs (float[1, 8, 7, 5], float[1, 8, 6, 5])",
        ),
        (
            "y = Concat<axis = 1>(c, other)",
            (1, 3, 9, 7),
            (1, 2, 7, 4),
            "Concat node 'the_y' with inputs (float[1, 8, 7, 5], float[1, 2, 7, 4])",
        ),
        (
            "d = Conv<group = 8>(c, deep) e = Conv(d, mix) s = Mul(e, other) t = Tanh(s) y = Add(t, s)",
            (1, 3, 9, 7),
            (1, 8, 4, 3),
            "Mul node 'the_s' with inputs (float[1, 8, 5, 3], float[1, 8, 4, 3])",
        ),
    ],
)
def test_a_misfit_is_told_as_without_the_optimiser(tmp_path, ending, x, other, expected, from_file):
    text = f"g (float[?, ?, ?, ?] x, float[?, ?, ?, ?] other) => (y) {{ c = Conv(x, w) {ending} }}"
    model = named(parse(text, **WEIGHTS))
    onnx.save(model, path := tmp_path / "model.onnx")
    feed = {"x": random(*x), "other": random(*other)}
    message = message_of(sardonyx.InferenceSession(path) if from_file else session(model), feed)
    assert message.startswith(expected)
    assert message == message_of(session(model, PLAIN), feed)


def test_a_composite_goes_by_its_own_name():
    model = named(
        parse("g (float[?, ?] x) => (y) { p = Gemm<transB = 1>(x, w) y = Relu(p) }", w=random(4, 3))
    )
    assert message_of(session(model), {"x": random(9, 5)}).startswith(
        "Gemm node 'the_p' with inputs (float[9, 5]"
    )


def test_shapes_that_only_a_run_finds_are_in_the_models_layout():
    text = """g (float[?, 3, 9, 7] x, bool[?] keep, float[?, 2, 7, 5] other) => (y) {
        kept = Compress<axis = 0>(x, keep)
        c = Conv(kept, w)
        y = Concat<axis = 1>(c, other)
    }"""
    feed = {"x": random(4, 3, 9, 7), "keep": np.array([True, True, True, False]), "other": random(4, 2, 7, 5)}
    message = message_of(session(named(parse(text, **WEIGHTS))), feed)
    assert message.startswith("Concat node 'the_y' with inputs (float[3, 8, 7, 5], float[4, 2, 7, 5])")


def test_a_misfit_is_remembered_for_its_own_inputs_alone(tmp_path):
    model = parse(
        "g (float[n] x, int64[2] shape) => (float[a, b] y) { r = Reshape(x, shape) y = Flatten(r) }"
    )
    onnx.save(named(model), tmp_path / "model.onnx")
    loaded = sardonyx.InferenceSession(tmp_path / "model.onnx")
    feeds = [{"x": random(size), "shape": np.array([rows, 3])} for size, rows in [(40, 2), (40, 4), (41, 4)]]
    messages = [message_of(loaded, feed) for feed in feeds]
    assert len(set(messages)) == len(feeds)
    assert [message_of(loaded, feed) for feed in feeds] == messages


def test_a_remembered_misfit_needs_no_file(tmp_path):
    model = parse(
        "g (float[n, k, h, v] x) => (float[n, 8, a, b] y) { c = Conv(x, w) y = Relu(c) }", w=WEIGHTS["w"]
    )
    onnx.save(named(model), tmp_path / "model.onnx")
    loaded = sardonyx.InferenceSession(tmp_path / "model.onnx")
    first = message_of(loaded, {"x": random(1, 5, 9, 7)})
    (tmp_path / "model.onnx").write_bytes(b"gone")
    assert "Conv node 'the_c'" in first
    assert message_of(loaded, {"x": random(1, 5, 9, 7)}) == first
    assert "Conv node 'the_c'" not in message_of(loaded, {"x": random(1, 4, 9, 7)})
