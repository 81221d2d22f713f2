"""The attention operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from support import assert_same, check, check_node, node_model, peer, random, run_node

MICROSOFT = "com.microsoft"


def ints(*values):
    return np.array(values, np.int32)


def flags(*shape):
    return (random(*shape) > -0.5).astype(np.int32)


def check_microsoft(op, inputs, expected=peer, **arguments):
    check_node(op, inputs, domain=MICROSOFT, expected=expected, **arguments)


@pytest.mark.parametrize("mask", [None, ints(9, 4), ints(9, 6, 2, 0), flags(2, 9), flags(2, 9, 9)])
def test_attention_masks(mask):
    inputs = [random(2, 9, 10), random(10, 60) / 3, random(60), mask, None, random(1, 3, 9, 9)]
    check_microsoft("Attention", inputs, num_heads=3, qkv_hidden_sizes=[24, 24, 12], constant=(1, 2))


@pytest.mark.parametrize("length", [1, 9])
def test_attention_with_a_cache(length):
    inputs = [
        random(2, length, 24),
        random(24, 72) / 5,
        random(72),
        ints(5 + length, 6),
        random(2, 2, 3, 5, 8),
    ]
    check_microsoft("Attention", inputs, num_heads=3, unidirectional=1, scale=0.3, outputs=2)


def test_quantized_attention():
    generator = np.random.default_rng(0)
    x, weights = (
        generator.integers(0, 256, (2, 9, 24), np.uint8),
        generator.integers(-60, 60, (24, 72), np.int8),
    )
    scales = [np.float32(0.01), np.full(72, 0.005, np.float32)]
    inputs = [x, weights, random(72), *scales, ints(9, 5), np.uint8(120), np.zeros(72, np.int8)]
    check_microsoft("QAttention", inputs, num_heads=3, constant=(1, 2, 4, 7))


@pytest.mark.parametrize("mask", [None, ints(11, 4), flags(2, 11), flags(2, 9, 11)])
def test_multi_head_cross_attention(mask):
    inputs = [random(2, 9, 24), random(2, 11, 24), random(2, 11, 12), random(60), mask, random(2, 1, 9, 11)]
    check_microsoft("MultiHeadAttention", inputs, num_heads=3)


def test_multi_head_on_cached_keys():
    inputs = [random(2, 1, 24), random(2, 3, 11, 8), random(2, 3, 11, 8, seed=1), random(72)]
    check_microsoft("MultiHeadAttention", inputs, num_heads=3)


@pytest.mark.parametrize("length", [1, 9])
def test_multi_head_with_a_cache(length):
    inputs = [*(random(2, length, 24, seed=seed) for seed in range(3)), None, None, None]
    inputs += [random(2, 3, 5, 8), random(2, 3, 5, 8, seed=1)]
    model, feed = node_model(
        "MultiHeadAttention", inputs, domain=MICROSOFT, num_heads=3, unidirectional=1, outputs=4
    )
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    expected = peer(model, feed)
    expected[3][expected[3] < -1e30] = -np.inf
    check(model, feed, expected=expected)


def test_multi_head_packed_inputs():
    parts = [random(2, 9, 3, 8, seed=seed) for seed in range(3)]
    flat, bias = [x.reshape(2, 9, 24) for x in parts], random(72)
    expected = peer(*node_model("MultiHeadAttention", [*flat, bias], domain=MICROSOFT, num_heads=3))
    check_microsoft("MultiHeadAttention", [np.stack(parts, 3), None, None, bias], expected, num_heads=3)
    check_microsoft(
        "MultiHeadAttention", [flat[0], np.stack(parts[1:], 3), None, bias], expected, num_heads=3
    )


def group_query_inputs(length, lengths, capacity, packed=False):
    batch = len(lengths)
    added = [random(batch, length, 64), random(batch, length, 32), random(batch, length, 32, seed=1)]
    if packed:
        added = [np.concatenate(added, 2), None, None]
    past = [random(batch, 2, capacity, 16, seed=seed) for seed in (2, 3)]
    return [*added, *past, ints(*lengths) - 1, np.int32(max(lengths))]


@pytest.mark.parametrize(
    ("length", "lengths", "capacity"), [(9, [9, 9], 0), (1, [8, 8], 7), (1, [8, 3], 20), (8, [13], 5)]
)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"local_window_size": 3},
        {"softcap": 2.0, "smooth_softmax": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(length, lengths, capacity, attributes, packed):
    inputs = group_query_inputs(length, lengths, capacity, packed)
    if "do_rotary" in attributes:
        inputs += [random(20, 8), random(20, 8, seed=1)]
    check_microsoft("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


def test_group_query_positions_bias_and_sinks():
    inputs = [*group_query_inputs(1, [8, 8], 7), random(20, 8), random(20, 8, seed=1), np.array([[3], [11]])]
    inputs += [random(2, 1, 1, 8), random(4)]
    check_microsoft("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, do_rotary=1, outputs=3)


@pytest.mark.parametrize(
    ("lengths", "capacity", "positions"),
    [([3, 3], 0, [[2, 9, 1], [5, 5, 5]]), ([8], 5, [[2, 9, 1]]), ([8], 5, [[2, 9, 1, 4]])],
)
def test_group_query_reads_one_position_of_the_first_prompt(lengths, capacity, positions):
    inputs = [*group_query_inputs(3, lengths, capacity), random(20, 8), random(20, 8, seed=1)]
    inputs.append(np.array(positions))
    check_microsoft("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, do_rotary=1, outputs=3)


@pytest.mark.parametrize(
    ("length", "lengths", "capacity"), [(1, [8, 8], 8), (5, [5, 5], 5), (3, [8], 8), (1, [8, 3], 20)]
)
@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 3}, {"do_rotary": 1}])
def test_group_query_on_the_cache_of_another_layer(length, lengths, capacity, attributes):
    inputs = group_query_inputs(length, lengths, capacity)
    inputs[1:3] = [np.zeros((len(lengths), 0, 32), np.float32)] * 2
    for cache in inputs[3:5]:
        for sequence, used in enumerate(lengths):
            cache[sequence, :, used:] = 0
    if "do_rotary" in attributes:
        inputs += [random(20, 8), random(20, 8, seed=1)]
    check_microsoft("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


def test_group_query_padded_prompt():
    arguments = {"domain": MICROSOFT, "num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    inputs = group_query_inputs(9, [9, 4], 0)
    actual = run_node("GroupQueryAttention", inputs, **arguments)
    expected = peer(*node_model("GroupQueryAttention", inputs, **arguments))
    assert_same([y[1, ..., :4, :] for y in actual], [y[1, ..., :4, :] for y in expected])


@pytest.mark.parametrize("last_position", [8, -2, 2**31 - 1])
def test_group_query_rejects_lengths_outside_the_cache(last_position):
    inputs = group_query_inputs(1, [8], 7)
    inputs[5] = ints(last_position)
    with pytest.raises(Exception, match="does not suit a cache"):
        run_node("GroupQueryAttention", inputs, domain=MICROSOFT, num_heads=4, kv_num_heads=2, outputs=3)


@pytest.mark.parametrize("shape", [(2, 5, 48), (2, 3, 5, 16)])
@pytest.mark.parametrize("positions", [np.array([2]), np.arange(10).reshape(2, 5)])
@pytest.mark.parametrize("attributes", [{}, {"interleaved": 1, "rotary_embedding_dim": 8, "num_heads": 3}])
def test_rotary_embedding(shape, positions, attributes):
    tables = [random(12, 4 if attributes else 8, seed=seed) for seed in (1, 2)]
    check_microsoft("RotaryEmbedding", [random(*shape), positions, *tables], **attributes)
