"""An input moves only the outputs that are defined from it, whichever tiles a kernel works in."""

import numpy as np
import pytest

from ops.test_conv import convolve
from support import LEVELS, OPTIMIZED, PLAIN, check, node_model, optimized_graph, parse, peer, random, session

LOWEST = np.finfo(np.float32).min
EXTREMES = [-9999, 1e9, -1e30, LOWEST, np.inf, -np.inf, np.nan]
TRIALS = 14


def conv(x_shape, w_shape, op="Conv", **attributes):
    weights = random(*w_shape) / np.float32(np.sqrt(np.prod(w_shape[1:])))
    return node_model(op, [random(*x_shape), weights], constant=[1], **attributes)


def node(op, *inputs, **arguments):
    """Tuples are the shapes of random inputs; anything else is a constant."""
    arrays = [random(*x, seed=i) if isinstance(x, tuple) else x for i, x in enumerate(inputs)]
    constant = [i for i, x in enumerate(inputs) if not isinstance(x, tuple)]
    return node_model(op, arrays, constant=constant, **arguments)


def chain():
    text = """g (float[1, 16, 40, 37] x) => (y) {
        a = Conv(x, wide)
        b = Conv<group = 64, pads = [1, 1, 1, 1]>(a, deep)
        y = Conv(b, narrow)
    }"""
    weights = {"wide": random(64, 16, 1, 1), "deep": random(64, 1, 3, 3), "narrow": random(16, 64, 1, 1)}
    return parse(text, **weights), {"x": random(1, 16, 40, 37)}


def spelled_attention():
    text = """g (float[2, 3, 70, 16] q, float[2, 3, 16, 70] k, float[2, 3, 70, 16] v) => (y) {
        scores = MatMul(q, k)
        masked = Where(visible, scores, lowest)
        weights = Softmax(masked)
        y = MatMul(weights, v)
    }"""
    feed = {"q": random(2, 3, 70, 16), "k": random(2, 3, 16, 70), "v": random(2, 3, 70, 16, seed=1)}
    return parse(text, visible=np.tri(70, dtype=bool), lowest=LOWEST), feed


def resize(mode, factor):
    return node("Resize", (1, 8, 20, 23), None, np.float32([1, 1, factor, factor]), mode=mode)


WINOGRAD = {
    "4x4 from 3x3": ((2, 64, 23, 30), (64, 64, 3, 3), {"pads": [1, 1, 1, 1]}),
    "dilated": ((1, 32, 41, 39), (48, 32, 3, 3), {"pads": [0, 2, 3, 0], "dilations": [2, 3]}),
    "padded beyond the kernel": ((1, 64, 20, 21), (64, 64, 3, 3), {"pads": [4, 3, 5, 4]}),
    # On a smaller image, AVX-512 convolves directly.
    "2x2 from 3x3": ((1, 128, 10, 9), (128, 128, 3, 3), {"pads": [1, 1, 1, 1]}),
    "4 from 3": ((2, 96, 301), (96, 96, 3), {"pads": [2, 0]}),
    "4 from 5": ((1, 64, 203), (96, 64, 5), {"pads": [4, 0]}),
    "4 from 5, down": ((1, 96, 150, 2), (96, 96, 5, 1), {}),
    "5 from 7, in parts": ((1, 96, 3, 90), (96, 96, 1, 7), {"pads": [1, 3, 0, 3]}),
    "5 from 11, dilated": ((1, 64, 333), (64, 64, 11), {"pads": [15, 15], "dilations": [3]}),
    "5x5 by rows": ((1, 32, 40, 30), (64, 32, 5, 5), {"pads": [2, 2, 2, 2]}),
    "3x3 by strided rows": ((1, 96, 25, 40), (96, 96, 3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 1]}),
    "3x3x3": ((2, 32, 4, 26, 13), (48, 32, 3, 3, 3), {"pads": [1, 1, 1, 2, 1, 1], "strides": [2, 1, 1]}),
    "3x1x1": ((1, 96, 24, 5, 3), (96, 96, 3, 1, 1), {"pads": [1, 0, 0, 1, 0, 0]}),
    "groups": ((2, 96, 27, 20), (144, 32, 3, 3), {"pads": [1, 1, 1, 1], "group": 3}),
    # Weights this large are not kept for the direct method.
    "large 4x4 from 3x3": ((1, 176, 19, 17), (176, 176, 3, 3), {"pads": [1, 1, 1, 1]}),
    "large 2x2 from 3x3": ((1, 176, 10, 9), (176, 176, 3, 3), {"pads": [1, 1, 1, 1]}),
    "large 4 from 3": ((1, 304, 120), (304, 304, 3), {"pads": [2, 0]}),
    "large 4 from 5": ((1, 240, 120), (240, 240, 5), {"pads": [4, 0]}),
    "large 5 from 7": ((1, 208, 120), (208, 208, 7), {"pads": [3, 3]}),
    "large 3x3x3": ((1, 112, 3, 16, 8), (96, 112, 3, 3, 3), {"pads": [1] * 6}),
    "large groups": ((1, 256, 19, 17), (256, 128, 3, 3), {"pads": [1, 1, 1, 1], "group": 2}),
}
POOL = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
HEADS = [(1, 4, 150, 16)] * 3
CASES = {f"Winograd {name}": conv(x, w, **attributes) for name, (x, w, attributes) in WINOGRAD.items()} | {
    "direct": conv((2, 5, 19, 23), (20, 5, 3, 3), strides=[2, 1], pads=[1, 1, 1, 1]),
    "in bands": conv((1, 6, 200, 190), (5, 6, 2, 2), pads=[0, 0, 1, 1]),
    "grouped": conv((1, 12, 9, 31), (18, 4, 3, 3), group=3),
    "tap by tap": conv((2, 50, 20, 30), (19, 50, 3, 2), pads=[12, 9, 12, 20], dilations=[12, 25]),
    "depthwise": conv((2, 20, 9, 43), (20, 1, 5, 5), group=20, pads=[2] * 4),
    "narrow groups": conv((1, 44, 9, 21), (44, 4, 3, 3), group=11, pads=[1] * 4),
    "planar": conv((2, 3, 19, 70), (6, 1, 3, 5), group=3, strides=[1, 3], pads=[1, 2, 1, 2]),
    "planar, in place": conv((2, 5, 19, 70), (1, 5, 2, 3)),
    "planar transposed": conv((1, 5, 11, 43), (5, 1, 3, 7), "ConvTranspose", strides=[2, 3], pads=[1] * 4),
    "three axes": conv((1, 4, 7, 8, 9), (6, 4, 3, 2, 3)),
    "transposed": conv((1, 8, 11, 13), (8, 9, 4, 4), "ConvTranspose", strides=[2, 2], pads=[1] * 4),
    "chain": chain(),
    "product with weights": node("MatMul", (45, 70), random(70, 37)),
    "product": node("MatMul", (3, 13, 70), (3, 70, 37)),
    "one row": node("MatMul", (1, 70), (70, 150)),
    "4-bit product": node(
        "MatMulNBits",
        (13, 64),
        np.random.default_rng(0).integers(0, 256, (24, 2, 16), np.uint8),
        random(48),
        domain="com.microsoft",
        K=64,
        N=24,
        bits=4,
        block_size=32,
    ),
    "attention": node("Attention", *HEADS, opset=23),
    "causal attention": node("Attention", *HEADS, opset=23, is_causal=1),
    "spelled attention": spelled_attention(),
    "LSTM": node("LSTM", (9, 7, 12), random(1, 80, 12) / 4, random(1, 80, 20) / 4, hidden_size=20),
    "GRU": node("GRU", (9, 7, 12), random(1, 60, 12) / 4, random(1, 60, 20) / 4, hidden_size=20),
    "MaxPool": node("MaxPool", (1, 9, 21, 35), **POOL),
    "AveragePool": node("AveragePool", (1, 9, 21, 35), **POOL),
    "small MaxPool": node("MaxPool", (1, 40, 9, 7), **POOL),
    "long AveragePool": node("AveragePool", (1, 3, 400), kernel_shape=[51]),
    "LRN": node("LRN", (1, 40, 5, 6), size=5),
    "linear Resize": resize("linear", 1.7),
    "cubic Resize": resize("cubic", 0.7),
    "Softmax": node("Softmax", (37, 21)),
    "Softmax down": node("Softmax", (37, 21), axis=0),
    "LayerNormalization": node("LayerNormalization", (37, 21), random(21)),
    "InstanceNormalization": node("InstanceNormalization", (2, 19, 7, 5), random(19), random(19)),
    "ReduceSum": node("ReduceSum", (11, 37, 5), np.int64([1])),
    "CumSum": node("CumSum", (3, 300), np.array(1), exclusive=1),
    "DFT": node("DFT", (7, 64, 1), onesided=1, opset=17),
    "STFT": node("STFT", (2, 400, 1), np.array(16), random(64)),
}


def unchanged(a, b):
    return (a == b) | (np.isnan(a) & np.isnan(b))


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
@pytest.mark.parametrize("name", CASES)
def test_an_extreme_input_moves_nothing_outside_its_reach(name, level):
    """The reach is what moves in ONNX Runtime."""
    model, feed = CASES[name]
    loaded = session(model, level, threads=2)
    ours, theirs = loaded.run(None, feed)[0], peer(model, feed)[0]
    rounding = 1e-5 * np.abs(ours).max()
    numbers = np.random.default_rng(list(name.encode()))
    compared = 0
    for trial in range(TRIALS):
        moved = {name: array.copy() for name, array in feed.items()}
        array = moved[numbers.choice(list(feed))]
        place, extreme = numbers.integers(array.size), EXTREMES[trial % len(EXTREMES)]
        outside = np.ones(ours.shape, bool)
        for array.flat[place] in (np.nan, -extreme, extreme):
            outside &= unchanged(peer(model, moved)[0], theirs)
        np.testing.assert_allclose(loaded.run(None, moved)[0][outside], ours[outside], rtol=0, atol=rounding)
        compared += outside.mean() / TRIALS
    assert compared > 0.3


def winograd_model(name):
    x_shape, w_shape, attributes = WINOGRAD[name]
    x, w, b = random(*x_shape), random(*w_shape) / 32, random(w_shape[0])
    model, _ = node_model("Conv", [x, w, b], constant=[1, 2], **attributes)
    return model, x, lambda x: convolve(x, w, b, **attributes)


@pytest.mark.parametrize("name", WINOGRAD)
def test_winograd_is_a_rewrite_of_the_extended_level(name):
    model, x, _ = winograd_model(name)

    def result(*arguments, **config):
        return session(model, *arguments, **config).run(None, {"x0": x})[0]

    direct = result(PLAIN)
    assert np.array_equal(result(LEVELS.ORT_ENABLE_BASIC), direct)
    assert np.array_equal(
        result(**{"optimization.disable_specified_optimizers": "WinogradConvolution"}), direct
    )
    assert not np.array_equal(result(LEVELS.ORT_ENABLE_EXTENDED), direct)


@pytest.mark.parametrize("extreme", [0, 1e-9, *EXTREMES])
@pytest.mark.parametrize("name", WINOGRAD)
def test_each_output_is_as_exact_as_its_own_window_allows(name, extreme):
    model, x, definition = winograd_model(name)
    x_shape, w_shape, attributes = WINOGRAD[name]
    longest = 2 + np.argmax(x_shape[2:])
    patch = [0, slice(None) if abs(extreme) < 1 else 5, *[slice(None)] * (x.ndim - 2)]
    patch[longest] = slice(2, 2 + min(13, x_shape[longest] // 2)) if abs(extreme) < 1 else 3
    x[tuple(patch)] = extreme

    actual = session(model).run(None, {"x0": x})[0]
    assert np.array_equal(session(model, threads=3).run(None, {"x0": x})[0], actual, equal_nan=True)
    groups = attributes.get("group", 1)
    with np.errstate(all="ignore"):
        expected = definition(x)
        in_window = convolve(np.abs(x.astype(np.float64)), np.ones((groups, *w_shape[1:])), **attributes)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    in_window = np.repeat(in_window, w_shape[0] // groups, axis=1)[finite]
    largest_weight = np.abs(random(*w_shape) / 32).max()
    bound = 1e-5 * largest_weight * in_window + np.spacing(np.abs(expected[finite])) * (in_window > 0)
    np.testing.assert_array_less(np.abs(actual[finite] - expected[finite]), np.nextafter(bound, np.inf))


@pytest.mark.parametrize("side", [8, "side"])
def test_winograd_does_not_swell_large_weights_for_a_small_gain(side):
    text = f"g (float[1, 1280, {side}, {side}] x) => (y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }}"
    model, feed = parse(text, w=random(1280, 1280, 3, 3)), {"x": random(1, 1280, 8, 8)}
    direct = session(model, **{"optimization.disable_specified_optimizers": "WinogradConvolution"})
    np.testing.assert_array_equal(session(model).run(None, feed)[0], direct.run(None, feed)[0])


def test_tiles_that_go_direct_keep_their_residual_and_activation():
    text = """g (float[2, 64, 19, 22] x) => (y) {
        before = Conv(x, mix)
        sums = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        joined = Add(sums, before)
        active = LeakyRelu(joined)
        y = Conv(active, mix)
    }"""
    model = parse(text, mix=random(64, 64, 1, 1), w=random(64, 64, 3, 3), b=random(64))
    x = random(2, 64, 19, 22)
    x[:, :, 4:11, 9:] = 0
    assert "winograd" in optimized_graph(model)
    check(model, {"x": x}, expected=peer)


@pytest.mark.parametrize("weight", [1, 0.25])
def test_counts_are_exact(weight):
    """An inpainting layer finds its hole by them. Only one of the filters is a count."""
    mask = np.ones((1, 64, 40, 40), np.float32)
    mask[..., 9:22, 14:27] = 0
    w = random(64, 64, 3, 3)
    w[40] = weight
    model, feed = node_model("Conv", [mask, w], constant=[1], pads=[1, 1, 1, 1])
    for level in (PLAIN, OPTIMIZED):
        counts = session(model, level).run(None, feed)[0][:, 40]
        np.testing.assert_array_equal(counts, convolve(mask, w, pads=[1, 1, 1, 1])[:, 40])


def test_a_masked_filter_does_not_see_what_it_masks():
    w = random(64, 64, 3, 3)
    w[:, :, 2] = 0
    model, feed = node_model("Conv", [random(1, 64, 24, 24), w], constant=[1], pads=[1, 1, 1, 1])
    loaded = session(model)
    before = loaded.run(None, feed)[0]
    feed["x0"][:, :, 10:] = -1e9
    np.testing.assert_array_equal(loaded.run(None, feed)[0][:, :, :10], before[:, :, :10])
