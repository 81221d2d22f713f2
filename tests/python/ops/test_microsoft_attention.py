"""The attention operators of com.microsoft, but for GroupQueryAttention, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

import sardonyx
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


def on_one_buffer(runtime, model, feed, pairs):
    """The outputs, where each of `pairs` of an input's and an output's name is bound to one array."""
    running = runtime.InferenceSession(model.SerializeToString())
    binding = running.io_binding()
    values = {name: runtime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feed.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for output in model.graph.output:
        if output.name in pairs:
            binding.bind_ortvalue_output(output.name, values[pairs[output.name]])
        else:
            binding.bind_output(output.name)
    running.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(("length", "held", "beams"), [(4, 0, 0), (1, 5, 0), (3, 5, 0), (1, 5, 2), (4, 0, 2)])
def test_multi_head_in_a_cache_of_fixed_capacity(length, held, beams):
    inputs = [*(random(4, length, 24, seed=seed) for seed in range(3)), random(72), None, None]
    inputs += [random(4, 3, 12, 8), random(4, 3, 12, 8, seed=1), ints(held)]
    if beams:
        inputs.append(np.random.default_rng(0).integers(0, beams, (4 // beams, beams, 12), np.int32))
    model, feed = node_model(
        "MultiHeadAttention", inputs, domain=MICROSOFT, num_heads=3, unidirectional=1, outputs=3
    )
    pairs = {"y1": "x6", "y2": "x7"}
    expected = on_one_buffer(onnxruntime, model, feed, pairs)
    assert_same(on_one_buffer(sardonyx, model, feed, pairs), expected)
    for present in expected[1:]:
        present[:, :, held + length :] = 0
    check(model, feed, expected=expected)


@pytest.mark.parametrize(
    ("held", "beam", "message"),
    [(12, 0, "do not fit"), (-1, 0, "do not fit"), (5, 2, "names beam 2"), (9, 0, "does not suit")],
)
def test_multi_head_rejects_positions_and_beams_outside_the_cache(held, beam, message):
    inputs = [*[random(2, 1, 24)] * 3, None, None, None, *[random(2, 3, 12, 8)] * 2, ints(held)]
    with pytest.raises(sardonyx.Error, match=message):
        run_node(
            "MultiHeadAttention", [*inputs, np.full((1, 2, 8), beam, np.int32)], domain=MICROSOFT, num_heads=3
        )


def test_attention_in_a_cache_of_fixed_capacity():
    """ONNX Runtime has this form on CUDA only."""
    inputs, past = [random(2, 3, 24), random(24, 72) / 5, random(72), None], random(2, 2, 3, 12, 8)
    arguments = {"domain": MICROSOFT, "num_heads": 3, "unidirectional": 1, "outputs": 2}
    result, present = peer(*node_model("Attention", [*inputs, past[..., :5, :]], **arguments))
    model, feed = node_model(
        "Attention", [*inputs, past, None, ints(5)], past_present_share_buffer=1, **arguments
    )
    expected = [result, np.concatenate([present, past[..., 8:, :]], 3)]
    assert_same(on_one_buffer(sardonyx, model, feed, {"y1": "x4"}), expected)


@pytest.mark.parametrize("turned", [0, 32])
def test_attention_with_rotary_embedding(turned):
    """ONNX Runtime has this form on CUDA only, and tells others to spell it out."""
    x, weights, past = random(2, 3, 10), random(10, 3 * 128) / 3, random(2, 2, 2, 5, 64)
    pairs = (turned or 64) // 2
    angles = np.outer(np.arange(8), 10000 ** (-np.arange(pairs) / pairs))
    tables = [np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)]
    arguments = {"domain": MICROSOFT, "num_heads": 2}
    parts = np.split(x @ weights, 3, axis=2)
    for i in (0, 1):
        rotary = node_model(
            "RotaryEmbedding", [parts[i], np.array([5]), *tables], rotary_embedding_dim=2 * pairs, **arguments
        )
        (parts[i],) = peer(*rotary)
    inputs = [*parts, None, None, None, *past]
    result, *present = peer(
        *node_model("MultiHeadAttention", inputs, unidirectional=1, outputs=3, **arguments)
    )
    attributes = {"num_heads": 2, "unidirectional": 1, "do_rotary": 1, "rotary_embedding_dim": turned}
    check_microsoft(
        "Attention", [x, weights, None, None, past], [result, np.stack(present)], outputs=2, **attributes
    )


@pytest.mark.parametrize("shape", [(2, 5, 48), (2, 3, 5, 16)])
@pytest.mark.parametrize("positions", [np.array([2]), np.arange(10).reshape(2, 5)])
@pytest.mark.parametrize("attributes", [{}, {"interleaved": 1, "rotary_embedding_dim": 8, "num_heads": 3}])
def test_rotary_embedding(shape, positions, attributes):
    tables = [random(12, 4 if attributes else 8, seed=seed) for seed in (1, 2)]
    check_microsoft("RotaryEmbedding", [random(*shape), positions, *tables], **attributes)
