"""The layouts that ONNX Runtime's optimiser gives to images are undone at load."""

import numpy as np
import onnx
import pytest
from onnx import helper

import sardonyx
from peer_files import STORED, filters, saved_by_peer
from reduction_support import missing_from_reduced_build
from support import (
    assert_same,
    check,
    check_node,
    node_model,
    operators,
    optimized_graph,
    parse,
    peer,
    random,
    reference,
    session,
)

BLOCKED = "com.microsoft.nchwc"
BLOCK_SIZE = "session.nchwc_block_size"
SAME = "pads = [1, 1, 1, 1]"


def weights_for(channels):
    per_channel = {name: random(channels, seed=i) for i, name in enumerate(["bias", "scale", "mean"])}
    return per_channel | {
        "stem": filters(channels, 3, 3, 3),
        "dense": filters(channels, channels, 3, 3),
        "point": filters(channels, channels, 1, 1),
        "head": filters(5, channels, 1, 1),
        "depth": filters(channels, 1, 3, 3),
        "halves": filters(channels, channels // 2, 3, 1),
        "joined": filters(7, 2 * channels, 1, 1),
        "factors": random(channels, 1, 1),
        "variance": random(channels) ** 2 + 1,
        "low": np.float32(-0.5),
        "high": np.float32(0.75),
        "twice": np.float32([1, 1, 2, 3]),
    }


#: Each goes from `a`, the output of a convolution, to `y`.
BODIES = {
    "dense": f"b = Conv<{SAME}>(a, dense, bias) y = Conv(b, head)",
    "strided": 'b = Conv<strides = [2, 1], auto_pad = "SAME_UPPER">(a, dense) '
    "y = Conv<dilations = [1, 2]>(b, dense)",
    "depthwise": f"b = Conv<group = C, {SAME}>(a, depth, bias) c = Relu(b) y = Conv(c, point)",
    "grouped": "y = Conv<group = 2>(a, halves, bias)",
    "shared weights": "b = Conv(a, point, bias) c = Tanh(b) y = Conv(c, point, bias)",
    "residual": f"b = Conv<{SAME}>(a, dense) c = Add(b, a) y = Relu(c)",
    "sum": "b = Conv(a, point) c = Sigmoid(a) d = Sum(a, b, c) y = Conv(d, head)",
    "broadcast": "b = GlobalAveragePool(a) c = Conv(b, point) d = Add(a, c) y = Conv(d, head)",
    "gate": "b = GlobalMaxPool(a) c = Conv(b, point) d = Sigmoid(c) e = Mul(a, d) y = Conv(e, head)",
    "concat": "b = Conv(a, point) c = Concat<axis = 1>(a, b) y = Conv(c, joined)",
    "max pool": f"b = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, {SAME}>(a) "
    "y = Conv(b, head)",
    "average pool": f"b = AveragePool<kernel_shape = [3, 2], count_include_pad = 1, {SAME}>(a) "
    "y = Conv(b, head)",
    "pool of an input": "b = Abs(a) y = AveragePool<kernel_shape = [2, 2]>(b)",
    "normalization": "b = Relu(a) c = BatchNormalization(b, scale, bias, mean, variance) "
    "d = Relu(c) y = Conv(d, head)",
    "scale": "b = Relu(a) c = Mul(b, factors) d = Add(c, a) y = Conv(d, head)",
    "nearest": 'y = Resize<coordinate_transformation_mode = "asymmetric", '
    'nearest_mode = "floor">(a, "", twice)',
    **{
        mode: f'y = Resize<mode = "linear", coordinate_transformation_mode = "{mode}">(a, "", twice)'
        for mode in ("asymmetric", "align_corners", "half_pixel")
    },
    "channels last": "b = Transpose<perm = [0, 2, 3, 1]>(a) c = Softmax(b) "
    "d = Transpose<perm = [0, 3, 1, 2]>(c) e = Conv(d, point) y = Transpose<perm = [0, 2, 3, 1]>(e)",
    "leaving and returning": "b = Sin(a) c = Conv<group = C>(b, depth) y = Conv(c, head)",
    "subgraphs": "b = ReduceMax<keepdims = 0>(a) c = Greater(b, low) y = If<"
    "then_branch = yes () => (float[] t) { p = Conv(a, point) t = Conv(p, head) }, "
    "else_branch = no () => (float[] e) { e = Conv(a, head) }>(c)",
    **{
        name: f"b = Conv(a, point, bias) {text} y = Conv(c, head)"
        for name, text in {
            "leaky relu": "c = LeakyRelu<alpha = 0.3>(b)",
            "clip": "c = Clip(b, low, high)",
            "hard sigmoid": "c = HardSigmoid<alpha = 0.4, beta = 0.3>(b)",
            "hard swish": "c = HardSwish(b)",
            "swish": "s = Sigmoid(b) c = Mul(b, s)",
            "gelu": "c = com.microsoft.Gelu(b)",
        }.items()
    },
}


def network(body, channels, sizes="n, 3, h, w"):
    text = f"g (float[{sizes}] x) => (float[] y) {{ a = Conv(x, stem) {body} }}"
    model = parse(text.replace("group = C", f"group = {channels}"), opset=14, **weights_for(channels))
    for graph in (model.graph, *(each.g for node in model.graph.node for each in node.attribute)):
        for output in graph.output:
            output.type.tensor_type.ClearField("shape")
    return model


def blocked_by_peer(model, tmp_path):
    saved = onnx.load(saved_by_peer(model, tmp_path / "saved.onnx"))
    if not any(node.domain == BLOCKED for node in saved.graph.node):
        pytest.skip("ONNX Runtime has no blocked kernels for this processor")
    return saved


@pytest.mark.parametrize("channels", [6, 20, 32])
@pytest.mark.parametrize("body", BODIES)
def test_a_blocked_model_gives_its_sources_results(body, channels, tmp_path):
    source = network(BODIES[body], channels, "n, 3, h, w" if channels != 20 else "2, 3, 9, 12")
    saved, feed = blocked_by_peer(source, tmp_path), {"x": random(2, 3, 9, 12)}
    check(saved, feed, expected=peer(source, feed))
    assert not missing_from_reduced_build(saved.SerializeToString())


@pytest.mark.parametrize("channels", [20, 32])
@pytest.mark.parametrize(
    "body", ["dense", "depthwise", "residual", "concat", "normalization", "clip", "swish"]
)
def test_it_takes_its_sources_steps_on_no_more_channels(body, channels, tmp_path):
    source = network(BODIES[body], channels)
    saved = blocked_by_peer(source, tmp_path)
    assert operators(saved) == operators(source)
    if channels == 20:
        assert not any(f", {padded}]" in optimized_graph(saved) for padded in (24, 32))


def test_dead_channels_at_the_end_are_no_padding(tmp_path):
    weights = filters(16, 32, 1, 1)
    weights[:, 27:] = weights[11:] = 0
    source = parse("g (float[1, 32, 4, 4] x) => (float[1, 16, 4, 4] y) { y = Conv(x, w) }", w=weights)
    feed = {"x": random(1, 32, 4, 4)}
    check(blocked_by_peer(source, tmp_path), feed, expected=peer(source, feed))


@pytest.mark.parametrize("block", [8, 16])
def test_a_file_of_either_kind_of_machine(block, capfd):
    source, feed = onnx.load(STORED / "source.onnx"), {"x": random(2, 3, 12, 16)}
    check(onnx.load(STORED / f"blocks-of-{block}.onnx"), feed, expected=peer(source, feed))
    assert BLOCK_SIZE not in capfd.readouterr().err


def blocked_graph(body, **constants):
    model = parse(f"g (float[1, 64, 5, 5] x) => (float[1, c, h, w] y) {{ {body} }}", **constants)
    for node in model.graph.node:
        node.domain = BLOCKED if node.domain == "blocked" else node.domain
    model.opset_import.append(helper.make_opsetid(BLOCKED, 1))
    return model


def one_convolution(weights, block):
    """A model whose shapes fit blocks of both sizes, with a feed and its results."""
    source = parse("g (float[1, 64, 5, 5] x) => (float[1, c, h, w] y) { y = Conv(x, w) }", w=weights)
    count = len(weights)
    grid = weights.reshape(count // block, block, 64 // block, block, *weights.shape[2:])
    text = (
        f"a = blocked.ReorderInput(x) b = blocked.Conv(a, w) y = blocked.ReorderOutput<channels = {count}>(b)"
    )
    feed = {"x": random(1, 64, 5, 5)}
    model = blocked_graph(text, w=grid.transpose(0, 2, 4, 5, 3, 1).reshape(weights.shape))
    return model, feed, peer(source, feed)


def as_if_trained(weights, seed):
    """Each filter and each input has a size of its own."""
    count, inputs = weights.shape[:2]
    return weights * np.exp(random(count, 1, 1, 1, seed=seed) + random(inputs, 1, 1, seed=seed))


def standardized(weights, seed):
    weights = as_if_trained(weights, seed)
    return weights / np.sqrt((weights**2).sum(axis=(1, 2, 3), keepdims=True))


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("train", [as_if_trained, standardized])
def test_trained_weights_show_their_blocks(block, seed, train, capfd):
    model, feed, expected = one_convolution(train(filters(256, 64, 3, 3, seed=seed), seed), block)
    assert_same(session(model).run(None, feed), expected)
    assert BLOCK_SIZE not in capfd.readouterr().err


@pytest.mark.parametrize("block", [8, 16])
def test_so_does_a_lone_embedding_of_patches(block, capfd):
    weights, feed = as_if_trained(filters(256, 3, 4, 4), 0), {"x": random(1, 3, 5, 5)}
    stored = weights.reshape(-1, block, 48).transpose(0, 2, 1).reshape(weights.shape)
    model = blocked_graph("a = blocked.Conv(x, w) y = blocked.ReorderOutput<channels = 256>(a)", w=stored)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 3
    expected = peer(*node_model("Conv", [feed["x"], weights]))
    assert_same(session(model).run(None, feed), expected)
    assert BLOCK_SIZE not in capfd.readouterr().err


PATTERNS = {
    "random": filters(128, 64, 3, 3),
    "ones": np.ones((128, 64, 3, 3), np.float32),
    "identity": np.eye(128, 64, dtype=np.float32).reshape(128, 64, 1, 1),
    "shift": np.roll(np.eye(64, dtype=np.float32), 1, axis=1).reshape(64, 64, 1, 1),
    "ramp": np.arange(128 * 64 * 9, dtype=np.float32).reshape(128, 64, 3, 3),
    "repeated filters": np.repeat(filters(32, 64, 3, 3), 4, axis=0),
    "pruned": filters(128, 64, 1, 1) * (random(128, 64, 1, 1, seed=1) > 1),
    **{
        f"period {period}": np.float32(np.arange(128 * 64 * 9) % period - 2).reshape(128, 64, 3, 3)
        for period in (5, 7, 13, 16, 255, 1000, 1153)
    },
}


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_other_weights_are_read_rightly_or_with_a_warning(block, pattern, capfd):
    model, feed, expected = one_convolution(PATTERNS[pattern], block)
    outputs = session(model).run(None, feed)
    warning = capfd.readouterr().err
    assert BLOCK_SIZE in warning or pattern != "random"
    if not warning or f"read as {block}," in warning:
        assert_same(outputs, expected)
    assert_same(session(model, **{BLOCK_SIZE: str(block)}).run(None, feed), expected)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("stated", "message"), [("8", "is 8, but the model has blocks of 16"), ("12", "must be 8 or 16")]
)
def test_a_wrong_block_size_is_refused(stated, message):
    with pytest.raises(sardonyx.Error, match=message):
        session(onnx.load(STORED / "blocks-of-16.onnx"), **{BLOCK_SIZE: stated})


ENTRY, EXIT = "a = blocked.ReorderInput(x)", "y = blocked.ReorderOutput<channels = 64>(b)"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = blocked.ReorderInput(x)", "output 'y' has its channels in blocks"),
        (f"{ENTRY} b = Softmax(a) {EXIT}", "Softmax node.*cannot undo"),
        (f"{ENTRY} b = Add(a, x) {EXIT}", "Add node.*cannot undo"),
        (f"{ENTRY} b = Concat<axis = 2>(a, a) {EXIT}", "Concat node.*cannot undo"),
        (f"b = blocked.GlobalMaxPool(x) {EXIT}", "input is not in blocks"),
        (f"{ENTRY} b = blocked.Conv(a, x) {EXIT}", "must be constants"),
        (f"{ENTRY} b = blocked.Conv(a, list) {EXIT}", "floats of four axes"),
        (f"{ENTRY} b = blocked.Conv(a, w, list) {EXIT}", "bias for each of its 64 filters"),
        (f'{ENTRY} b = blocked.Conv(a, w, "", x) {EXIT}', "adds is not in blocks"),
        (f"{ENTRY} b = blocked.Conv<group = 0>(a, w) {EXIT}", "cannot form 0 groups"),
        (f"{ENTRY} b = blocked.Conv(a, odd) {EXIT}", "neither blocks of 8"),
        (f"b = blocked.Conv(x, w) {EXIT}", "neither blocks of 8"),
        (f"{ENTRY} b = blocked.Conv(a, w) y = blocked.ReorderOutput<channels = 65>(b)", "65 channels"),
        (f'{ENTRY} b = blocked.Conv<activation = "Cos">(a, w) {EXIT}', "'Cos' is not supported"),
        (f'{ENTRY} b = blocked.Conv<activation = "Clip">(a, w) {EXIT}', "more activation_params"),
        (f"{ENTRY} b = blocked.Conv<channels_last = 1>(a, w) {EXIT}", "no attribute 'channels_last'"),
        (f"{ENTRY} b = blocked.Upsample<scales = [1, 2, 1, 1]>(a) {EXIT}", "only the height and the width"),
        (f"{ENTRY} b = blocked.Softmax(a) {EXIT}", "Sardonyx lacks"),
    ],
)
def test_what_no_optimiser_writes_is_refused(body, message):
    model = blocked_graph(body, w=filters(64, 64, 1, 1), odd=filters(68, 64, 1, 1)[:64, :60], list=random(3))
    with pytest.raises(sardonyx.Error, match=message):
        session(model)


def around_standard(op, x, *others, **attributes):
    """What a standard operator gives on a channels-last image."""
    y = reference(*node_model(op, [np.moveaxis(x, -1, 1), *others], **attributes))[0]
    return np.moveaxis(y, 1, -1)


@pytest.mark.parametrize(
    ("op", "shape", "attributes"),
    [
        ("MaxPool", (2, 6, 7, 3), {"kernel_shape": [2, 3], "strides": [2, 1]}),
        ("AveragePool", (2, 6, 3), {"kernel_shape": [3], "pads": [1, 1]}),
        ("GlobalAveragePool", (2, 6, 7, 3), {}),
    ],
)
def test_the_pools_of_halves_that_arm_machines_save(op, shape, attributes):
    x = random(*shape, dtype=np.float16)
    model, feed = node_model(op, [x], domain="com.ms.internal.nhwc", **attributes)
    model.opset_import.append(helper.make_opsetid("com.ms.internal.nhwc", 21))
    expected = around_standard(op, x.astype(np.float32), **attributes).astype(np.float16)
    check(model, feed, expected=[expected], tolerance=1e-3)
    assert not missing_from_reduced_build(model.SerializeToString())


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("axes", [1, 2])
def test_the_convolution_that_arm_machines_save(dtype, axes):
    x, z = random(2, *[6] * axes, 4, dtype=dtype), random(2, *[4] * axes, 5, dtype=dtype)
    weights, bias = filters(5, 4, *[3] * axes).astype(dtype), random(5, dtype=dtype)
    linear = around_standard("Conv", *(each.astype(np.float32) for each in (x, weights, bias)))
    arguments = {
        "domain": "com.microsoft",
        "constant": (1, 2),
        "tolerance": 1e-5 if dtype == np.float32 else 1e-3,
    }
    check_node("NhwcFusedConv", [x, weights, bias], expected=[linear.astype(dtype)], **arguments)
    expected = [np.maximum(linear + z, 0).astype(dtype)]
    check_node("NhwcFusedConv", [x, weights, bias, z], expected=expected, activation="Relu", **arguments)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_the_pool_of_bytes(dtype, axes):
    x = np.random.default_rng(0).integers(0, 256, (2, *[5] * axes, 3)).astype(dtype)
    window = {"kernel_shape": [2] * axes, "strides": [2] * axes, "pads": [0] * axes + [1] * axes}
    check_node("NhwcMaxPool", [x], domain="com.microsoft", expected=peer, **window)


def test_weights_that_were_saved_packed_too(tmp_path):
    source = parse("g (float[2, 64] x) => (float[2, 48] y) { y = MatMul(x, w) }", w=random(64, 48))
    config = {
        "session.optimized_model_external_initializers_file_name": "weights.bin",
        "session.save_external_prepacked_constant_initializers": "1",
    }
    path, feed = saved_by_peer(source, tmp_path / "saved.onnx", **config), {"x": random(2, 64)}
    assert b"prepacked" in path.read_bytes()
    assert_same(sardonyx.InferenceSession(path).run(None, feed), peer(source, feed))
