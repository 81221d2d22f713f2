"""GroupQueryAttention, against ONNX Runtime."""

import mmap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import sardonyx
from support import (
    assert_same,
    check,
    check_node,
    node_model,
    operators,
    parse,
    peer,
    random,
    run_node,
    session,
)

MICROSOFT = "com.microsoft"
NODE = {"domain": MICROSOFT, "num_heads": 4, "kv_num_heads": 2, "outputs": 3}


def ints(*values):
    return np.array(values, np.int32)


def model_of(inputs, **attributes):
    return node_model("GroupQueryAttention", inputs, **{**NODE, **attributes})


def check_group_query(inputs, **arguments):
    check_node("GroupQueryAttention", inputs, **{"expected": peer, **NODE, **arguments})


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
def test_steps(length, lengths, capacity, attributes, packed):
    inputs = group_query_inputs(length, lengths, capacity, packed)
    if "do_rotary" in attributes:
        inputs += [random(20, 8), random(20, 8, seed=1)]
    check_group_query(inputs, **attributes)


def test_positions_bias_and_sinks():
    inputs = [*group_query_inputs(1, [8, 8], 7), random(20, 8), random(20, 8, seed=1), np.array([[3], [11]])]
    inputs += [random(2, 1, 1, 8), random(4)]
    check_group_query(inputs, do_rotary=1)


@pytest.mark.parametrize(
    ("lengths", "capacity", "positions"),
    [([3, 3], 0, [[2, 9, 1], [5, 5, 5]]), ([8], 5, [[2, 9, 1]]), ([8], 5, [[2, 9, 1, 4]])],
)
def test_reads_one_position_of_the_first_prompt(lengths, capacity, positions):
    inputs = [*group_query_inputs(3, lengths, capacity), random(20, 8), random(20, 8, seed=1)]
    inputs.append(np.array(positions))
    check_group_query(inputs, do_rotary=1)


@pytest.mark.parametrize(
    ("length", "lengths", "capacity"), [(1, [8, 8], 8), (5, [5, 5], 5), (3, [8], 8), (1, [8, 3], 20)]
)
@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 3}, {"do_rotary": 1}])
def test_on_the_cache_of_another_layer(length, lengths, capacity, attributes):
    inputs = group_query_inputs(length, lengths, capacity)
    inputs[1:3] = [np.zeros((len(lengths), 0, 32), np.float32)] * 2
    for cache in inputs[3:5]:
        for sequence, used in enumerate(lengths):
            cache[sequence, :, used:] = 0
    if "do_rotary" in attributes:
        inputs += [random(20, 8), random(20, 8, seed=1)]
    check_group_query(inputs, **attributes)


def test_padded_prompt():
    inputs = group_query_inputs(9, [9, 4], 0)
    actual = run_node("GroupQueryAttention", inputs, **NODE)
    expected = peer(*node_model("GroupQueryAttention", inputs, **NODE))
    assert_same([y[1, ..., :4, :] for y in actual], [y[1, ..., :4, :] for y in expected])


@pytest.mark.parametrize("last_position", [8, -2, 2**31 - 1])
def test_rejects_lengths_outside_the_cache(last_position):
    inputs = group_query_inputs(1, [8], 7)
    inputs[5] = ints(last_position)
    with pytest.raises(Exception, match="does not suit a cache"):
        run_node("GroupQueryAttention", inputs, **NODE)


def tables(rows=20):
    return [random(rows, 8), random(rows, 8, seed=1)]


@pytest.mark.parametrize("sharing", [1, 2, 3, 4, 5, 7, 8, 9, 16, 25])
@pytest.mark.parametrize(
    ("length", "lengths"), [(1, [700, 3, 129]), (2, [300]), (150, [150, 150]), (60, [333])]
)
def test_any_number_of_heads_shares_a_cache(sharing, length, lengths):
    inputs = group_query_inputs(length, lengths, 700 if lengths[0] > length else 0)
    inputs[0] = random(len(lengths), length, 32 * sharing)
    model, feed = model_of([*inputs, *tables(700)], num_heads=2 * sharing, do_rotary=1, local_window_size=200)
    check(model, feed, expected=peer)


@pytest.mark.parametrize("stage", [1, 2])
def test_scores(stage):
    model, feed = model_of(group_query_inputs(1, [8, 8], 20), outputs=4, qk_output=stage)
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    check(model, feed, expected=peer)


def test_padded_chunks():
    counts = [5, 2, 0]
    model, feed = model_of(
        [*group_query_inputs(5, [12, 6, 4], 20), *tables(), *[None] * 7, ints(*counts)], do_rotary=1
    )
    actual, expected = session(model).run(None, feed), peer(model, feed)
    for i, length in enumerate([12, 6, 4]):
        assert_same(actual[0][i, : counts[i]], expected[0][i, : counts[i]])
        assert_same([y[i, :, :length] for y in actual[1:]], [y[i, :, :length] for y in expected[1:]])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("rotates", [0, 1])
def test_norms_of_queries_and_keys(packed, rotates):
    """ONNX Runtime's CPU provider takes them only as nodes of their own."""
    inputs = [*group_query_inputs(3, [8], 5), *tables()]
    weights = [random(16), random(16, seed=1)]
    for i, epsilon in enumerate([0.5, 0.25]):
        heads = inputs[i].reshape(1, 3, -1, 16)
        (normal,) = peer(*node_model("SimplifiedLayerNormalization", [heads, weights[i]], epsilon=epsilon))
        inputs[i] = normal.reshape(1, 3, -1)
    expected = peer(*model_of(inputs, do_rotary=rotates))
    inputs = [*group_query_inputs(3, [8], 5, packed), *tables(), *[None] * 5, *weights]
    check_group_query(inputs, expected=expected, do_rotary=rotates, qk_norm_epsilon=0.5, k_norm_epsilon=0.25)


def quantized(inputs, bits, mode):
    """The inputs with caches of codes and their scales, and the attributes that say so."""
    shape = (*inputs[3].shape[:3], 2 * bits)
    codes = [np.random.default_rng(seed).integers(0, 256, shape, np.uint8) for seed in (0, 1)]
    sizes = (1, 2, 1, 16) if mode == "PER_CHANNEL" else (1,)
    scales = [(1 + np.abs(random(*sizes, seed=seed))) / 2 ** (bits - 1) for seed in (0, 1)]
    caches = [x.view(np.int8) if bits == 8 else x for x in codes]
    inputs = [*inputs[:3], *caches, *inputs[5:], *[None] * (12 - len(inputs)), *scales]
    return inputs, {"kv_cache_bit_width": bits, "k_quant_type": mode, "v_quant_type": mode}


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("mode", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize(
    ("length", "lengths", "capacity"), [(30, [30, 30], 0), (1, [300, 8], 300), (8, [13], 5)]
)
@pytest.mark.parametrize("options", [{}, {"do_rotary": 1, "softcap": 2.0, "local_window_size": 9}])
def test_quantized_caches(bits, mode, length, lengths, capacity, options):
    inputs, attributes = quantized([*group_query_inputs(length, lengths, capacity), *tables(300)], bits, mode)
    check_group_query(inputs, **attributes, **options)


@pytest.mark.parametrize("length", [1, 40])
def test_float8_caches(length):
    """ONNX Runtime has these on CUDA only, so it is given what they decode to."""
    float8, scale = ml_dtypes.float8_e4m3fn, np.float32([1 / 256])
    inputs = group_query_inputs(length, [60 + length], 60)
    inputs[1] *= np.logspace(-6, 0, 32, dtype=np.float32)
    codes = [np.clip(x / scale, -448, 448).astype(float8) for x in inputs[1:5]]
    result, *presents = peer(
        *model_of([inputs[0], *(x.astype(np.float32) * scale for x in codes), *inputs[5:]])
    )
    attributes = {"kv_cache_bit_width": 8, "k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    expected = [result, *((x / scale).astype(float8) for x in presents)]
    check_group_query(
        [*inputs[:3], *codes[2:], *inputs[5:], *[None] * 5, scale, scale], expected=expected, **attributes
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("length", "lengths", "capacity"), [(30, [30, 30], 0), (1, [300, 8], 300), (8, [13], 5)]
)
def test_half_caches_are_read_as_they_are(dtype, length, lengths, capacity):
    inputs = group_query_inputs(length, lengths, capacity)
    halves = [x.astype(dtype) if x.dtype == np.float32 else x for x in inputs]
    expected = peer(*model_of([x.astype(np.float32) if x.dtype == dtype else x for x in halves]))
    model, feed = model_of(halves)
    check(model, feed, expected=[y.astype(dtype) for y in expected], tolerance=ml_dtypes.finfo(dtype).eps / 2)
    assert operators(model) == [*["Cast"] * 3, "microsoft.GroupQueryAttention", "Cast"]


def run_in_place(running, feed, pairs=(("x3", "y1"), ("x4", "y2"))):
    """Appends to the feed's own caches, and returns the first output."""
    binding = running.io_binding()
    for name, x in feed.items():
        binding.bind_cpu_input(name, x)
    binding.bind_output(running.get_outputs()[0].name)
    for past, present in pairs:
        binding.bind_ortvalue_output(present, sardonyx.OrtValue.ortvalue_from_numpy(feed[past]))
    running.run_with_iobinding(binding)
    return binding.get_outputs()[0].numpy()


@pytest.mark.parametrize("kind", ["float32", "float16", 8, 4])
def test_one_buffer_keeps_its_tail(kind):
    inputs, attributes = group_query_inputs(2, [8], 20), {}
    if isinstance(kind, int):
        inputs, attributes = quantized(inputs, kind, "PER_TENSOR")
    else:
        inputs[:5] = [x.astype(kind) for x in inputs[:5]]
    model, feed = model_of(inputs, **attributes)
    expected = session(model).run(None, feed)
    for past, present in zip(inputs[3:5], expected[1:], strict=True):
        present[:, :, 8:] = past[:, :, 8:]
    assert_same([run_in_place(session(model), feed), *inputs[3:5]], expected, 0)


def resident_pages():
    return int(Path("/proc/self/statm").read_text().split()[1])


def test_unused_capacity_takes_no_memory():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if setting.exists() and "[always]" in setting.read_text():
        pytest.skip("this system puts all memory on huge pages")
    inputs = group_query_inputs(2, [8] * 16, 0)
    inputs[3:5] = [
        sardonyx.OrtValue.ortvalue_from_shape_and_type([16, 2, 32768, 16], np.float32).numpy() for _ in "kv"
    ]
    model, feed = model_of(inputs)
    running = session(model)
    before = resident_pages()
    run_in_place(running, feed)
    assert inputs[3][15, 1, 7].all()
    assert (resident_pages() - before) * mmap.PAGESIZE < inputs[3].nbytes / 8


@pytest.mark.parametrize("capacity", [5, 8])
@pytest.mark.parametrize("bits", [0, 8])
def test_windowed_cache(capacity, bits):
    """Each step is checked against ONNX Runtime's, on separate buffers and on one."""
    total, caches = 0, None
    for length in [3, 1, 1, 1, 1, 1, 1, 1, 4, 20, 1, 2, 1, 1, 1]:
        total += length
        inputs = [
            *group_query_inputs(length, [total], capacity),
            *tables(50),
            None,
            random(1, 4, length, total),
        ]
        inputs[:3] = [random(*x.shape, seed=total + i) for i, x in enumerate(inputs[:3])]
        inputs, attributes = quantized(inputs, bits, "PER_CHANNEL") if bits else (inputs, {})
        inputs[3:5] = caches = caches or inputs[3:5]
        model, feed = model_of(inputs, do_rotary=1, local_window_size=5, sliding_window_cache=1, **attributes)
        gap = capacity - 5 + 1
        held = total - gap * max(0, -((capacity - total) // gap))
        expected = peer(model, feed)
        running = session(model)
        for actual in (running.run(None, feed), [run_in_place(running, feed), *caches]):
            assert_same(actual[0], expected[0])
            assert_same([y[:, :, :held] for y in actual[1:]], [y[:, :, :held] for y in expected[1:]])


def test_windowed_cache_of_a_ragged_batch():
    model, feed = model_of(group_query_inputs(1, [3, 9, 12], 8), local_window_size=5, sliding_window_cache=1)
    actual, expected = session(model).run(None, feed), peer(model, feed)
    assert_same(actual[0], expected[0])
    for i, held in enumerate([3, 5, 8]):
        assert_same([y[i, :, :held] for y in actual[1:]], [y[i, :, :held] for y in expected[1:]])


def test_a_failed_run_has_not_moved_a_windowed_cache():
    model = parse(
        """g (float[1,1,128] x0, float[1,2,5,16] x3, float[1,2,5,16] x4, int32[1] x5, int32 x6, int64 i)
            => (z, y1, y2) {
            y, y1, y2 = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2,
                local_window_size = 5, sliding_window_cache = 1> (x0, , , x3, x4, x5, x6)
            z = Gather (y, i) }"""
    )
    _, feed = model_of(group_query_inputs(1, [9], 5, packed=True))
    before = feed["x3"].copy()
    with pytest.raises(sardonyx.Error, match="Gather"):
        run_in_place(session(model), {**feed, "i": np.array(7)})
    assert_same(feed["x3"], before, 0)


@pytest.mark.parametrize("element", ["float", "float16"])
def test_a_layer_reads_the_cache_that_another_has_filled(element):
    dtype = np.float32 if element == "float" else np.float16
    attention = "com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>"
    cache = f"{element}[1,2,20,16]"
    model = parse(
        f"""g ({element}[1,2,128] x0, {cache} x3, {cache} x4, int32[1] x5, int32 x6) => (z, y1, y2) {{
            y, y1, y2 = {attention} (x0, , , x3, x4, x5, x6)
            z, unused_keys, unused_values = {attention} (y, none, none, y1, y2, x5, x6) }}""",
        none=np.zeros((1, 0, 32), dtype),
    )
    _, feed = model_of(group_query_inputs(2, [8], 20, packed=True))
    feed = {name: x.astype(dtype) if x.dtype == np.float32 else x for name, x in feed.items()}
    expected, tail = peer(model, feed), feed["x3"][:, :, 8:].copy()
    assert_same(run_in_place(session(model), feed), expected[0], 1e-5 if element == "float" else 2e-3)
    assert_same(feed["x3"][:, :, 8:], tail, 0)


@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({}, {"kv_cache_bit_width": 8}, "otherwise 0"),
        (
            {},
            {"kv_cache_bit_width": 8, "k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"},
            "needs k_scale",
        ),
        ({}, {"sliding_window_cache": 1}, "needs a positive local_window_size"),
        ({}, {"sliding_window_cache": 1, "local_window_size": 8}, "cannot hold a window"),
        ({10: random(1, 1, 1, 7)}, {}, "has 7 columns"),
        ({14: random(16)}, {}, "go together"),
        ({14: random(8), 15: random(8)}, {}, "a norm's weight"),
    ],
)
def test_bad_options(changes, attributes, message):
    inputs = [*group_query_inputs(1, [8], 7), *[None] * 9]
    with pytest.raises(sardonyx.Error, match=message):
        run_node(
            "GroupQueryAttention", [changes.get(i, x) for i, x in enumerate(inputs)], **NODE, **attributes
        )


def test_a_quantized_cache_needs_all_its_scales():
    inputs, attributes = quantized(group_query_inputs(1, [8], 7), 8, "PER_TENSOR")
    with pytest.raises(sardonyx.Error, match="number of a cache's scales"):
        run_node("GroupQueryAttention", inputs, **NODE, **{**attributes, "v_quant_type": "PER_CHANNEL"})


@pytest.mark.parametrize(("batch", "length"), [(0, 3), (2, 0)])
def test_empty_steps(batch, length):
    past = [random(batch, 2, 5, 16, seed=seed) for seed in (0, 1)]
    inputs = [random(batch, length, 128), None, None, *past, ints(*[4] * batch), np.int32(5), *tables()]
    check_group_query(inputs, expected=[random(batch, length, 64), *past], do_rotary=1)
