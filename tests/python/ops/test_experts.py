"""MoE and QMoE: against ONNX Runtime where its CPU provider runs them, and elsewhere against the formula."""

import ml_dtypes
import numpy as np
import pytest

import sardonyx
from support import assert_same, check, check_node, node_model, peer, random, run_node, session

EXPERTS, HIDDEN, INNER = 5, 128, 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
GPT_OSS = {**SWIGLU, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}
FOUR_BIT_FLOATS = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def tokens(*shape, hidden=HIDDEN):
    return [random(*shape, hidden), random(int(np.prod(shape)), EXPERTS)]


def float_layer(columns, depth, seed=0):
    return [
        random(EXPERTS, columns, depth, seed=seed) / np.float32(depth**0.5),
        random(EXPERTS, columns, seed=seed) / 4,
    ]


def check_experts(op, inputs, *, packed=True, **arguments):
    constant = [i for i in range(2, len(inputs)) if i != 14] if packed else ()
    check_node(
        op, inputs, domain="com.microsoft", constant=constant, **{"expected": peer, "k": 2, **arguments}
    )


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def silu(x):
    return x / (1 + np.exp(-x))


def softmax_of_two_best(logits):
    weights = np.where(logits >= np.sort(logits)[:, -2:-1], np.exp(logits), 0)
    return weights / weights.sum(1, keepdims=True)


def formula(x, weights, activate, first, down, up=None):
    """`weights` has each token's share of each expert; a layer is its weights and its bias."""
    projected = [np.einsum("th,enh->ten", x, layer[0]) + layer[1] for layer in (first, up) if layer]
    results = np.einsum("ten,ehn->teh", activate(*projected), down[0]) + down[1]
    return [np.einsum("te,teh->th", weights, results).astype(np.float32)]


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
@pytest.mark.parametrize("normalize", [0, 1])
def test_float_experts(activation, normalize):
    inputs = [*tokens(2, 9, hidden=37), *float_layer(21, 37), *float_layer(37, 21)]
    check_experts("MoE", inputs, activation_type=activation, normalize_routing_weights=normalize)


@pytest.mark.parametrize(("count", "k"), [(1, 1), (1, EXPERTS), (150, 3)])
@pytest.mark.parametrize("packed", [False, True])
def test_float_experts_with_gates(count, k, packed):
    inputs = [*tokens(count), *float_layer(2 * INNER, HIDDEN), *float_layer(HIDDEN, INNER)]
    check_experts("MoE", inputs, packed=packed, k=k, **GPT_OSS)


def test_ties_older_shapes_and_no_tokens():
    first, down = float_layer(48, HIDDEN)[0], float_layer(HIDDEN, 48)[0]
    x, logits = tokens(9)
    layers = [first.reshape(EXPERTS, HIDDEN, 48), None, down.reshape(EXPERTS, 48, HIDDEN)]
    check_experts("MoE", [x, np.round(logits), *layers])
    check_experts("MoE", [x[:0], logits[:0], *layers], expected=[x[:0]])


@pytest.mark.parametrize(
    ("attributes", "has_up", "activate"),
    [
        ({"activation_type": "relu2"}, False, lambda y: np.maximum(y, 0) ** 2),
        ({"activation_type": "geglu", "swiglu_fusion": 1}, False, lambda y: gelu(y[..., ::2]) * y[..., 1::2]),
        ({**SWIGLU, "swiglu_fusion": 2}, False, lambda y: silu(y[..., :INNER]) * y[..., INNER:]),
        ({"activation_type": "silu"}, True, lambda gate, up: silu(gate) * up),
        (
            {"activation_type": "swiglu", "swiglu_limit": 0.5, "swiglu_limit_after_activation": 1},
            True,
            lambda gate, up: np.minimum(silu(gate), 0.5) * np.clip(up, -0.5, 0.5),
        ),
    ],
)
def test_activations_that_onnxruntime_has_for_gpus(attributes, has_up, activate):
    x, logits = tokens(7)
    first = float_layer(INNER * (2 if "swiglu_fusion" in attributes else 1), HIDDEN)
    down, up = float_layer(HIDDEN, INNER), float_layer(INNER, HIDDEN, seed=1) if has_up else []
    expected = formula(x, softmax_of_two_best(logits), activate, first, down, up)
    check_experts(
        "MoE", [x, logits, *first, *down, *up], expected=expected, normalize_routing_weights=1, **attributes
    )


def test_the_sparse_mixer_shares_weight_only_with_close_rivals():
    logits = np.float32([[0, 3, 1, 2, -1], [5, 4.95, 1, 4.91, 0]])
    best, second = 1 / (1 + np.exp(-0.05) + np.exp(-0.09)), 1 / (1 + np.exp(-0.04))
    x, first, down = random(2, HIDDEN), float_layer(INNER, HIDDEN), float_layer(HIDDEN, INNER)
    expected = formula(x, np.array([[0, 1, 0, 1, 0], [best, second, 0, 0, 0]]), silu, first, down)
    check_experts(
        "MoE", [x, logits, *first, *down], expected=expected, activation_type="silu", use_sparse_mixer=1
    )


def in_bytes(codes, bits):
    """Each row as a stream of bits, the lowest first."""
    stream = (codes[..., None] >> np.arange(bits) & 1).reshape(*codes.shape[:-1], -1)
    return np.packbits(stream.astype(np.uint8), -1, bitorder="little")


class Layer:
    """Integer weights. A `block` of 0 is a whole column."""

    def __init__(self, columns, depth, bits=4, block=32, zero_points=False, seed=0):
        generator = np.random.default_rng([columns, depth, seed])
        blocks = (EXPERTS, columns, depth // (block or depth))
        codes = generator.integers(0, 2**bits, (EXPERTS, columns, depth))
        scales = np.float32(generator.uniform(1, 3, blocks) / 2**bits / depth**0.5)
        zeros = generator.integers(0, 2**bits, blocks) if zero_points else np.full(blocks, 2 ** (bits - 1))
        values = (codes.reshape(*blocks, -1) - zeros[..., None]) * scales[..., None]
        bias = random(EXPERTS, columns) / 4
        self.floats = [np.float32(values.reshape(codes.shape)), bias]
        self.inputs = [in_bytes(codes, bits), scales if block else scales[..., 0], bias]
        self.zero_points = in_bytes(zeros if block else zeros[..., 0], bits) if zero_points else None


def quantized_inputs(x, first, down):
    return [*x, *first.inputs, *down.inputs, None, None, None, first.zero_points, down.zero_points]


def peer_on_floats(x, first, down, **attributes):
    inputs = [*x, *first, *down]
    return peer(
        *node_model("MoE", inputs, domain="com.microsoft", k=2, normalize_routing_weights=1, **attributes)
    )


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("block", [0, 32, 64])
@pytest.mark.parametrize("zero_points", [False, True])
def test_integer_experts(bits, block, zero_points):
    first, down = (
        Layer(2 * INNER, HIDDEN, bits, block, zero_points),
        Layer(HIDDEN, INNER, bits, block, zero_points),
    )
    attributes = {**GPT_OSS, "expert_weight_bits": bits, **({"block_size": block} if block else {})}
    # ONNX Runtime rounds the activations for other blocks than those of 4 bits, and takes 3 only with halves.
    is_exact = bits == 4 or (bits != 3 and block == 0)
    for x in (tokens(1), tokens(2, 20)):
        expected = peer if is_exact else peer_on_floats(x, first.floats, down.floats, **GPT_OSS)
        check_experts("QMoE", quantized_inputs(x, first, down), expected=expected, **attributes)


def test_integer_experts_of_odd_sizes_given_at_run_time():
    inputs = quantized_inputs(tokens(6, hidden=50), Layer(22, 50, block=0), Layer(50, 22, block=0))
    check_experts("QMoE", inputs, packed=False, activation_type="silu")


@pytest.mark.parametrize("normalize", [0, 1])
def test_weights_apart_from_the_choice(normalize):
    inputs = quantized_inputs(tokens(11), Layer(2 * INNER, HIDDEN), Layer(HIDDEN, INNER))
    inputs += [None, np.abs(random(11, EXPERTS, seed=1))]
    check_experts("QMoE", inputs, block_size=32, normalize_routing_weights=normalize, **SWIGLU)


def test_rows_are_rounded_only_if_the_model_allows_it():
    inputs = quantized_inputs(tokens(11), Layer(2 * INNER, HIDDEN), Layer(HIDDEN, INNER))
    attributes = {"block_size": 32, "k": 2, **SWIGLU}
    exact = peer(*node_model("QMoE", inputs, domain="com.microsoft", **attributes))
    check_experts("QMoE", inputs, expected=exact, accuracy_level=4, tolerance=0.02, **attributes)
    rounded = run_node("QMoE", inputs, domain="com.microsoft", accuracy_level=4, **attributes)
    assert np.abs(rounded[0] - exact[0]).max() > 1e-4


def test_three_layers_of_different_widths():
    x, logits = tokens(7)
    first, down, up = (
        Layer(INNER, HIDDEN, 2),
        Layer(HIDDEN, INNER, 8),
        Layer(INNER, HIDDEN, 4, zero_points=True),
    )
    inputs = [x, logits, *first.inputs, *down.inputs, *up.inputs, None, None, up.zero_points]
    expected = formula(
        x, softmax_of_two_best(logits), lambda gate, y: silu(gate) * y, first.floats, down.floats, up.floats
    )
    widths = {"fc1_expert_weight_bits": 2, "fc2_expert_weight_bits": 8}
    check_experts("QMoE", inputs, expected=expected, activation_type="silu", block_size=32, **widths)


def test_weights_that_are_prepacked_for_gpus_too():
    inputs = quantized_inputs(tokens(7), Layer(2 * INNER, HIDDEN), Layer(HIDDEN, INNER))
    check_experts("QMoE", inputs, block_size=32, weights_prepacked=1, **SWIGLU)


@pytest.mark.parametrize(
    ("kind", "block", "dtype"),
    [("fp4", 32, ml_dtypes.float8_e8m0fnu), ("nvfp4", 16, ml_dtypes.float8_e4m3fn)],
)
def test_four_bit_floats(kind, block, dtype):
    generator = np.random.default_rng(0)
    x, factors = tokens(7), np.float32(generator.uniform(0.02, 0.1, EXPERTS))
    by_column, by_row, floats = [], [], []
    for columns, depth in ((2 * INNER, HIDDEN), (HIDDEN, INNER)):
        codes = generator.integers(0, 16, (EXPERTS, columns, depth))
        scales = generator.uniform(0.2, 2, (EXPERTS, columns, depth // block)).astype(dtype)
        by_column += [in_bytes(codes, 4), scales, None]
        by_row += [in_bytes(codes.swapaxes(1, 2), 4), scales, None]
        floats.append(
            [FOUR_BIT_FLOATS[codes] * np.float32(scales).repeat(block, 2) * factors[:, None, None], None]
        )
    rest, attributes = (
        [*[None] * 7, factors, factors],
        {"quant_type": kind, "normalize_routing_weights": 1, **SWIGLU},
    )
    exact = peer_on_floats(x, *floats, **SWIGLU)
    check_experts("QMoE", [*x, *by_row, *rest], expected=exact, **attributes)
    check_experts("QMoE", [*x, *by_column, *rest], expected=exact, weights_prepacked=1, **attributes)
    # ONNX Runtime takes only this layout, and rounds on the way.
    check_experts("QMoE", [*x, *by_column, *rest], weights_prepacked=1, tolerance=0.02, **attributes)


def test_halves():
    inputs = quantized_inputs(tokens(7), Layer(2 * INNER, HIDDEN), Layer(HIDDEN, INNER))
    halves = [x.astype(np.float16) if x is not None and x.dtype == np.float32 else x for x in inputs]
    check_experts("QMoE", halves, block_size=32, tolerance=2e-3, **SWIGLU)


@pytest.mark.parametrize("op", ["MoE", "QMoE"])
def test_an_expert_that_no_token_chose_plays_no_part(op):
    x, logits = tokens(20)
    logits[:, 3] = -100
    layers = [Layer(INNER, HIDDEN), Layer(HIDDEN, INNER)]
    inputs = [
        x,
        logits,
        *(each for layer in layers for each in (layer.floats if op == "MoE" else layer.inputs)),
    ]
    arguments = {"domain": "com.microsoft", "k": 2, "constant": range(2, len(inputs))}
    arguments |= {"block_size": 32} if op == "QMoE" else {}
    expected = peer(*node_model(op, inputs, **arguments))
    for weights in inputs[2:]:
        weights[3] = np.nan if weights.dtype == np.float32 else 0
    check(*node_model(op, inputs, **arguments), expected=expected)


@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({}, {"k": EXPERTS + 1}, "there are 5 experts"),
        ({}, {"k": 0}, "k must be positive"),
        ({}, {"block_size": 64}, "blocks of 64"),
        ({}, {"expert_weight_bits": 5}, "have 5 bits"),
        ({}, {"quant_type": "fp8"}, "is for GPUs"),
        ({}, SWIGLU, "columns of the scales"),
        ({0: random(3, 96)}, {}, "features of the input"),
        ({1: random(4, EXPERTS)}, {}, "router_probs"),
        ({2: np.zeros((EXPERTS - 1, INNER, HIDDEN // 2), np.uint8)}, {}, "do not go with scales"),
        ({4: random(EXPERTS, 3)}, {}, "bias"),
        ({6: None}, {}, "input 6 is required"),
        ({11: np.zeros((EXPERTS, INNER, 1), np.uint8)}, {}, "zero points"),
    ],
)
def test_what_does_not_fit_is_refused(changes, attributes, message):
    inputs = quantized_inputs(tokens(3), Layer(INNER, HIDDEN), Layer(HIDDEN, INNER))
    inputs = [changes.get(i, x) for i, x in enumerate(inputs)]
    for symbolic in (False, True):
        arguments = {"block_size": 32, "constant": range(2, 13), "symbolic": symbolic, **attributes}
        with pytest.raises(sardonyx.Error, match=message):
            run_node("QMoE", inputs, domain="com.microsoft", **arguments)


def test_codes_must_not_outnumber_the_features():
    inputs = quantized_inputs(tokens(3, hidden=7), Layer(INNER, 8, block=0), Layer(7, INNER, block=0))
    with pytest.raises(sardonyx.Error, match="codes in a column"):
        run_node("QMoE", inputs, domain="com.microsoft")


def test_layers_must_name_their_sizes_in_one_order():
    first = float_layer(2 * HIDDEN, HIDDEN)[0]
    with pytest.raises(sardonyx.Error, match="the experts' weights"):
        run_node("MoE", [*tokens(3), first, None, first], domain="com.microsoft", constant=[2, 4])


def test_logits_that_are_not_numbers_spoil_only_their_token():
    x, logits = tokens(3)
    layers = [*float_layer(INNER, HIDDEN), *float_layer(HIDDEN, INNER)]
    model, feed = node_model("MoE", [x, logits, *layers], domain="com.microsoft", k=2)
    (expected,) = peer(model, feed)
    logits[1], expected[1] = np.nan, np.nan
    assert_same(session(model).run(None, feed), [expected])
