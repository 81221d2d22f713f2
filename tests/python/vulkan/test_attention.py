"""The attention operators, and the other operators of com.microsoft that language models are made of."""

import ml_dtypes
import numpy as np
import pytest

from ops.test_group_query_attention import ints, tables
from quantized import MICROSOFT
from sardonyx import OrtValue
from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from sardonyx.capi.onnxruntime_pybind11_state import NotImplemented as Declined
from support import assert_same, node_model, random
from support import session as cpu_session
from vulkan.on_device import VULKAN, WITH_AND_WITHOUT_SUBGROUPS, check_node, check_same_bits, session

NODE = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **MICROSOFT}
SIZE = 32  # The least head that both attention shaders take.


def group_query_inputs(length, lengths, capacity, packed=False):
    added = [random(len(lengths), length, heads * SIZE, seed=i) for i, heads in enumerate([4, 2, 2])]
    past = [random(len(lengths), 2, capacity, SIZE, seed=seed) for seed in (3, 4)]
    new = [np.concatenate(added, 2), None, None] if packed else added
    return [*new, *past, ints(*lengths) - 1, np.int32(max(lengths))]


def check_group_query(inputs, **attributes):
    check_node("GroupQueryAttention", *inputs, **{**NODE, **attributes})


def flags(*shape):
    return (random(*shape) > -0.5).astype(np.int32)


@pytest.mark.parametrize(
    ("length", "lengths", "capacity"),
    [(9, [9, 4], 0), (1, [8, 8], 7), (1, [300, 3, 129], 700), (8, [200], 192), (0, [3], 5)],
)
@pytest.mark.parametrize(
    "attributes",
    [
        {"do_rotary": 1},
        {"local_window_size": 3, "scale": 0.5},
        {"softcap": 2.0, "smooth_softmax": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 150},
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_steps(length, lengths, capacity, attributes, packed):
    angles = [random(300, 5 if packed else SIZE // 2, seed=seed) for seed in (0, 1)]
    check_group_query([*group_query_inputs(length, lengths, capacity, packed), *angles], **attributes)


@pytest.mark.parametrize(("length", "positions"), [(1, [[3], [11]]), (8, [[2] * 8, [5] * 8]), (1, [4])])
def test_group_query_positions_bias_and_sinks(length, positions):
    inputs = [*group_query_inputs(length, [8, 8], 200), *tables(), np.array(positions)]
    check_group_query([*inputs, random(2, 1, length, 8), random(4)], do_rotary=1)


def test_group_query_padded_chunks_and_norms():
    inputs = [*group_query_inputs(5, [12, 6, 4], 20, packed=True), *tables(), *[None] * 5]
    weights = [random(SIZE), random(SIZE, seed=1)]
    check_group_query(
        [*inputs, *weights, ints(5, 2, 0)], do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.25
    )


@pytest.mark.parametrize("outputs", [1, 3])
def test_group_query_without_presents_or_keys_of_its_own(outputs):
    inputs = group_query_inputs(1, [8, 3], 20)
    check_group_query(inputs, outputs=outputs)
    inputs[1:3] = [np.zeros((2, 0, 2 * SIZE), np.float32)] * 2
    check_group_query(inputs, outputs=outputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({5: ints(8)}, "a sequence of 9 tokens does not suit a cache of 7"),
        ({5: ints(-2)}, "does not suit a cache"),
        ({5: ints(2**31 - 1)}, "does not suit a cache"),
        ({6: np.int32(-1)}, "total_sequence_length is negative"),
        ({9: np.array([[20]])}, "position 20 is outside the 20 of the rotary tables"),
        ({9: np.array([[-(2**40)]])}, "is outside the 20 of the rotary tables"),
    ],
)
def test_group_query_rejects_what_lies_outside(changes, message):
    inputs = [*group_query_inputs(1, [8], 7), *tables(), None]
    with pytest.raises(InvalidArgument, match=message):
        check_group_query([changes.get(i, x) for i, x in enumerate(inputs)], do_rotary=1)


def test_many_heads_split_a_cache_that_is_too_long_for_one_workgroup():
    new = [random(1, 1, heads * 2, seed=i) for i, heads in enumerate([130, 1, 1])]
    past = [random(1, 1, 60_000, 2, seed=seed) for seed in (3, 4)]
    check_group_query([*new, *past, ints(69), np.int32(70)], num_heads=130, kv_num_heads=1)


def test_group_query_declines_caches_that_slide():
    with pytest.raises(Declined, match="does not take sliding_window_cache"):
        check_group_query(group_query_inputs(1, [8], 7), sliding_window_cache=1, local_window_size=4)


@pytest.mark.parametrize(
    ("dtype", "half_storage"),
    [
        (np.float32, 1),
        (np.float16, 1),
        (np.float16, 0),
        pytest.param(ml_dtypes.bfloat16, 1, marks=pytest.mark.heavy),
    ],
)
@pytest.mark.parametrize("length", [1, 9])
def test_group_query_appends_to_a_cache_on_the_device(dtype, half_storage, length):
    inputs = [*group_query_inputs(length, [140], 300), *tables(140)]
    model, feed = node_model(
        "GroupQueryAttention",
        [x.astype(dtype) if x.dtype == np.float32 else x for x in inputs],
        do_rotary=1,
        **NODE,
    )
    loaded = session(model, providers=[(VULKAN, {"half_storage": half_storage})])
    binding = loaded.io_binding()
    values = {name: OrtValue.ortvalue_from_numpy(x, "vulkan", 0) for name, x in feed.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    loaded.run_with_iobinding(binding)

    expected = cpu_session(model).run(None, feed)
    if half_storage:  # Only a copy zeroes what follows the last token.
        for present, past in zip(expected[1:], ["x3", "x4"], strict=True):
            present[:, :, 140:] = feed[past][:, :, 140:]
    assert_same(binding.copy_outputs_to_cpu(), expected, max(float(ml_dtypes.finfo(dtype).eps), 1e-5))


@pytest.mark.parametrize(
    ("heads", "key_heads", "queries", "keys", "depth", "value_depth"),
    [
        (5, 1, 1, 300, 64, 64),
        (1, 1, 20, 300, 36, 40),
        pytest.param(2, 2, 3, 140, 35, 9, marks=pytest.mark.heavy),
        pytest.param(64, 32, 70, 70, 8, 8, marks=pytest.mark.heavy),
        pytest.param(64, 64, 40, 40, 8, 8, marks=pytest.mark.heavy),
        pytest.param(128, 128, 33, 33, 64, 64, marks=pytest.mark.heavy),
        pytest.param(1, 1, 2, 130, 512, 512, marks=pytest.mark.heavy),
        pytest.param(1, 1, 2, 40, 1030, 130, marks=pytest.mark.heavy),
    ],
)
def test_every_way_to_share_out_attention(heads, key_heads, queries, keys, depth, value_depth):
    inputs = [random(1, heads, queries, depth), random(1, key_heads, keys, depth, seed=1)]
    inputs += [random(1, key_heads, keys, value_depth, seed=2), None, None, None, np.int64([keys - 1])]
    model, feed = node_model("Attention", inputs, opset=24, is_causal=1)
    check_same_bits(model, feed, *WITH_AND_WITHOUT_SUBGROUPS)


@pytest.mark.parametrize("queries", [4, 20])
def test_infinite_masks_across_the_parts_of_the_keys(queries):
    mask = random(queries, 300)
    mask[0], mask[1, :290], mask[2, 140], mask[3, 200] = -np.inf, -np.inf, np.inf, np.nan
    inputs = [random(1, 1, queries, SIZE), random(1, 1, 300, SIZE), random(1, 1, 300, SIZE, seed=1), mask]
    check_node("Attention", *inputs, opset=23)


@pytest.mark.parametrize("length", [4, 40])
def test_a_later_nan_does_not_reach_an_earlier_query(length):
    query, key, value = (random(1, 1, length, SIZE, seed=seed) for seed in range(3))
    key[0, 0, -1, 0] = value[0, 0, -2, 3] = np.nan
    model, feed = node_model("Attention", [query, key, value], opset=23, is_causal=1)
    reached = np.isnan(session(model).run(None, feed)[0][0, 0])
    assert np.argwhere(reached[:-1]).tolist() == [[length - 2, 3]]
    assert reached[-1].all()


@pytest.mark.parametrize("mask", [None, ints(9, 4), ints(9, 6, 2, 0), flags(2, 9), flags(2, 9, 9)])
def test_masks_of_self_attention(mask):
    inputs = [random(2, 9, 10), random(10, 60) / 3, random(60), mask, None, random(1, 3, 9, 9)]
    check_node("Attention", *inputs, num_heads=3, qkv_hidden_sizes=[24, 24, 12], constant=(1, 2), **MICROSOFT)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    ("held", "attributes"),
    [(None, {"scale": 0.3}), (ints(2), {"past_present_share_buffer": 1}), (None, {"do_rotary": 1})],
)
def test_self_attention_with_a_cache(held, attributes, outputs):
    inputs = [random(2, 3, 24), random(24, 72) / 5, random(72), None, random(2, 2, 3, 7, 8), None, held]
    check_node(
        "Attention", *inputs, num_heads=3, unidirectional=1, outputs=outputs, **attributes, **MICROSOFT
    )


QUERIES, KEYS, VALUES = (random(2, 9, 24, seed=seed) for seed in range(3))
PASTS = [random(2, 3, 12, 8), random(2, 3, 12, 8, seed=1)]


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ([QUERIES, random(2, 11, 24), random(2, 11, 12), random(60), flags(2, 11), random(2, 1, 9, 11)], 1),
        ([QUERIES, *PASTS, random(72)], 1),
        ([QUERIES, KEYS, VALUES, None, None, None, *PASTS], 3),
        ([QUERIES, KEYS, VALUES, random(72), None, None, *PASTS, ints(2)], 3),
        ([QUERIES, KEYS, VALUES, random(72)], 3),
        ([random(2, 9, 3, 3, 8)], 1),
        ([QUERIES, random(2, 9, 3, 2, 8), None, random(72)], 1),
    ],
)
def test_multi_head_attention(inputs, outputs):
    check_node("MultiHeadAttention", *inputs, num_heads=3, unidirectional=1, outputs=outputs, **MICROSOFT)


@pytest.mark.parametrize("shape", [(2, 5, 48), (2, 3, 5, 16)])
@pytest.mark.parametrize("positions", [np.array([2]), np.arange(10).reshape(2, 5)])
@pytest.mark.parametrize("attributes", [{}, {"interleaved": 1, "rotary_embedding_dim": 8, "num_heads": 3}])
def test_rotary_embedding(shape, positions, attributes):
    angles = [random(12, 4 if attributes else 8, seed=seed) for seed in (1, 2)]
    check_node("RotaryEmbedding", random(*shape), positions, *angles, **attributes, **MICROSOFT)
    with pytest.raises(InvalidArgument, match="is outside the 12 of the rotary tables"):
        check_node("RotaryEmbedding", random(*shape), positions + 6, *angles, **attributes, **MICROSOFT)


ROWS, SKIP, ROW = random(2, 3, 40), random(2, 3, 40, seed=1), random(40)
IDS = np.int32([[1, 4, 0], [2, 2, 3]])


@pytest.mark.parametrize(
    ("op", "inputs", "outputs"),
    [
        ("SkipLayerNormalization", [ROWS, SKIP, ROW, ROW, ROW], 4),
        ("SkipSimplifiedLayerNormalization", [ROWS, SKIP, ROW, ROW], 1),
        ("SimplifiedLayerNormalization", [ROWS, ROW], 2),
        ("EmbedLayerNormalization", [IDS, IDS % 2, *[random(5, 40)] * 3, ROW, ROW, flags(2, 3)], 3),
        ("Gelu", [ROWS], 1),
        ("BiasGelu", [ROWS, ROW], 1),
        ("FastGelu", [ROWS, ROW], 1),
        ("QuickGelu", [ROWS], 1),
        ("BiasSplitGelu", [ROWS, ROW], 1),
    ],
)
def test_norms_and_activations(op, inputs, outputs):
    check_node(op, *inputs, outputs=outputs, **MICROSOFT)
