"""SparseAttention and MRotaryEmbedding, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import sardonyx
from support import assert_same, check_node, node_model, operators, peer, random, run_node

HEADS, KEY_HEADS, SIZE, BLOCK, BLOCKS = 4, 2, 32, 16, 6
ATTRIBUTES = {
    "domain": "com.microsoft",
    "outputs": 3,
    "num_heads": HEADS,
    "kv_num_heads": KEY_HEADS,
    "sparse_block_size": BLOCK,
}


def layouts():
    """One sees its two latest blocks, and the other its own and every other one."""
    row, column = np.indices((BLOCKS, BLOCKS))
    masks = [(column <= row) & seen for seen in (row - column < 2, (row == column) | (column % 2 == 0))]
    listed = [np.nonzero(mask)[1] for mask in masks]
    columns = [np.pad(each, (0, max(map(len, listed)) - len(each)), constant_values=-1) for each in listed]
    return [np.int32([[0, *np.cumsum(mask.sum(1))] for mask in masks]), np.int32(columns)]


def inputs_of(added, lengths, packed=False):
    operands = [
        random(2, added, heads * SIZE, seed=i) for i, heads in enumerate((HEADS, KEY_HEADS, KEY_HEADS))
    ]
    is_cached = np.arange(BLOCKS * BLOCK)[:, None] < np.reshape(lengths, (2, 1, 1, 1)) - added
    caches = [random(2, KEY_HEADS, BLOCKS * BLOCK, SIZE, seed=i) * is_cached for i in range(2)]
    angles = random(BLOCKS * BLOCK, SIZE // 2)
    operands = [np.concatenate(operands, -1), None, None] if packed else operands
    return [
        *operands,
        *caches,
        *layouts(),
        np.int32([max(lengths)]),
        np.int32(lengths),
        np.cos(angles),
        np.sin(angles),
    ]


def one_sequence(inputs, i):
    length = inputs[8][i : i + 1]
    return [
        *(x if x is None else x[i : i + 1] for x in inputs[:5]),
        *inputs[5:7],
        length,
        length,
        *inputs[9:],
    ]


def in_place(runtime, model, feed):
    loaded = runtime.InferenceSession(model.SerializeToString())
    values = {name: runtime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feed.items()}
    binding = loaded.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    loaded.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(("added", "lengths"), [(5, [5, 5]), (90, [90, 90]), (1, [96, 49]), (1, [17, 64])])
@pytest.mark.parametrize(
    "options", [{}, {"do_rotary": 1, "scale": 0.3}, {"do_rotary": 1, "rotary_interleaved": 1}]
)
def test_sparse_attention(added, lengths, options):
    inputs = inputs_of(added, lengths, packed="scale" in options)
    model, feed = node_model("SparseAttention", inputs, **ATTRIBUTES, **options)
    # ONNX Runtime takes only a cache that it may write in place, and mixes up sequences of unequal lengths.
    alone = [
        in_place(
            onnxruntime, *node_model("SparseAttention", one_sequence(inputs, i), **ATTRIBUTES, **options)
        )
        for i in range(2)
    ]
    expected = [np.concatenate(parts) for parts in zip(*alone, strict=True)]
    check_node("SparseAttention", inputs, expected=expected, **ATTRIBUTES, **options)
    assert_same(in_place(sardonyx, model, feed), expected)


@pytest.mark.parametrize(("added", "lengths"), [(40, [40, 40]), (1, [96, 49])])
def test_a_half_cache_is_read_as_it_is(added, lengths):
    halves = [x.astype(np.float16) if x.dtype == np.float32 else x for x in inputs_of(added, lengths)]
    floats = [x.astype(np.float32) if x.dtype == np.float16 else x for x in halves]
    expected = [y.astype(np.float16) for y in run_node("SparseAttention", floats, **ATTRIBUTES)]
    model, feed = node_model("SparseAttention", halves[:9], **ATTRIBUTES)
    assert_same(in_place(sardonyx, model, feed), expected, 0)
    assert operators(model) == [*["Cast"] * 3, "microsoft.SparseAttention", "Cast"]


def test_a_prompt_may_come_in_parts():
    inputs = inputs_of(90, [90, 90], packed=True)
    whole = run_node("SparseAttention", inputs, do_rotary=1, **ATTRIBUTES)
    prompt = inputs[0]
    for first, end in [(0, 21), (21, 25), (25, 90)]:
        inputs[0], inputs[7], inputs[8] = prompt[:, first:end], np.int32([end]), np.int32([end, end])
        result, inputs[3], inputs[4] = run_node("SparseAttention", inputs, do_rotary=1, **ATTRIBUTES)
        assert_same(result, whole[0][:, first:end])


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (5, 99, "block_row_indices"),
        (5, -1, "block_row_indices"),
        (6, BLOCKS, "block_col_indices"),
        (7, 97, "total length"),
        (8, 0, "does not suit"),
        (8, 51, "does not suit"),
    ],
)
def test_indices_and_lengths_are_checked(position, value, message):
    inputs = inputs_of(1, [50, 50])
    inputs[position][:] = value
    with pytest.raises(sardonyx.Error, match=message):
        run_node("SparseAttention", inputs, **ATTRIBUTES)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 5, 66), {"num_heads": 3}),
        ((2, 5, 90), {"num_heads": 3, "rotary_embedding_dim": 22, "scale": 1.5}),
        ((2, 3, 5, 22), {"interleaved": 1}),
    ],
)
def test_multimodal_rotation(layout, shape, options):
    positions = np.random.default_rng(0).integers(0, 9, (3, 2, 5))
    inputs = [random(*shape), positions, np.cos(random(9, 11)), np.sin(random(9, 11))]
    attributes = {"domain": "com.microsoft", "mrope_section": [5, 4, 2], "mrope_layout": layout, **options}
    check_node("MRotaryEmbedding", inputs, expected=peer, **attributes)
    with pytest.raises(sardonyx.Error, match="outside"):
        run_node("MRotaryEmbedding", [inputs[0], positions + 1, *inputs[2:]], **attributes)
