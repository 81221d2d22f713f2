"""A weight is packed once for each format, however many nodes, branches or sessions use it."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx
from support import OPTIMIZED, PLAIN, assert_same, check, operators, parse, peer, random, session

MB = 1 << 20
SIZE = 1024
WEIGHTS = random(SIZE, SIZE) / 32


def memory(field):
    """From /proc/self/status, in MB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def weigh(load):
    """What `load` returns, and the MB that it holds."""
    before = memory("VmRSS")
    loaded = load()
    return loaded, memory("VmRSS") - before


def chain(step, count=200, kind="float", shape=f"1, {SIZE}", **constants):
    """`count` times `step`, which leads from {x} to {y} and may use {i} in names."""
    steps = " ".join(step.format(x=f"x{i}", y=f"x{i + 1}", i=i) for i in range(count))
    return parse(f"g ({kind}[{shape}] x0) => (x{count}) {{ {steps} }}", **constants)


FACTORS = {f"f{i}": np.float32(1 + i / 1000) for i in range(200)}
CODES = np.random.default_rng(0).integers(0, 256, (2 * SIZE, 2 * SIZE), np.uint8)
REPEATED = {
    "product": lambda: chain("{y} = MatMul({x}, w)", w=WEIGHTS),
    "halves": lambda: chain("{y} = MatMul({x}, w)", kind="float16", w=WEIGHTS.astype(np.float16)),
    "scaled alike": lambda: chain("{y} = Gemm<alpha = 0.5, transB = 1>({x}, w)", w=WEIGHTS),
    "scaled apart": lambda: chain("p{i} = MatMul({x}, w) {y} = Mul(p{i}, f{i})", w=WEIGHTS, **FACTORS),
    "transposed": lambda: chain("t{i} = Transpose(w) {y} = MatMul({x}, t{i})", w=WEIGHTS),
    "stored often": lambda: chain("{y} = MatMul({x}, w{i})", 12, **{f"w{i}": WEIGHTS for i in range(12)}),
    "convolution": lambda: chain(
        "{y} = Conv({x}, w)", shape=f"1, {SIZE}, 1, 1", w=WEIGHTS.reshape(SIZE, SIZE, 1, 1)
    ),
    "integers": lambda: chain(
        "p{i} = MatMulInteger({x}, w, z{i}, z{i}) {y} = Cast<to = 2>(p{i})",
        kind="uint8",
        shape=f"1, {2 * SIZE}",
        w=CODES // 8 + 112,
        **{f"z{i}": np.uint8(128) for i in range(200)},
    ),
    "blocks": lambda: chain(
        "{y} = com.microsoft.MatMulNBits<K = 2048, N = 2048, bits = 8, block_size = 128>({x}, w, s)",
        shape=f"1, {2 * SIZE}",
        w=CODES.reshape(2048, 16, 128),
        s=np.full(2048 * 16, 3e-4, np.float32),
    ),
}


@pytest.mark.uninstrumented
@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
@pytest.mark.parametrize("case", REPEATED)
def test_a_weight_of_4_mb_takes_under_20_however_often_it_is_used(tmp_path, case, level):
    onnx.save(REPEATED[case](), path := tmp_path / "model.onnx")
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = level
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = memory("VmRSS")
    loaded, held = weigh(lambda: sardonyx.InferenceSession(path, options, intra_threads=2))
    assert held < 20
    assert memory("VmHWM") - before < 32
    assert loaded.get_outputs()


@pytest.mark.parametrize(
    "step",
    [
        "a{i} = MatMul({x}, w) {y} = Gemm<transB = 1>(a{i}, w)",
        "a{i} = MatMul({x}, w) {y} = MatMul(a{i}, almost)",
        "a{i} = Gemm<alpha = 2.0>({x}, w) {y} = Gemm<alpha = 0.5>(a{i}, w)",
        """flat{i} = Reshape(w, wide) a{i} = Slice({x}, zero, half, one) b{i} = MatMul(a{i}, flat{i})
        c{i} = Slice(b{i}, zero, whole, one) {y} = MatMul(c{i}, w)""",
    ],
)
def test_other_formats_and_other_values_are_kept_apart(step):
    weights = random(128, 128) / 11
    almost = weights.copy()
    almost[-1, -1] += 1
    numbers = {"wide": [64, 256], "zero": [0], "one": [1], "half": [64], "whole": [128]}
    model = chain(step, 2, shape="3, 128", w=weights, almost=almost, **numbers)
    check(model, {"x0": random(3, 128)})


def test_zero_points_groups_and_scales_are_part_of_the_key():
    text = """g (uint8[1, 4, 3, 3] x, uint8[1, 8, 3, 3] wide, float[2, 32] v) => (a, b, c, d, e) {
        a = ConvInteger(x, w, one, one)
        b = ConvInteger(x, w, one, two)
        c = ConvInteger<group = 2>(wide, w, one, one)
        d = com.microsoft.MatMulNBits<K = 32, N = 4, bits = 4, block_size = 32>(v, codes, s)
        e = com.microsoft.MatMulNBits<K = 32, N = 4, bits = 4, block_size = 32>(v, codes, t)
    }"""
    constants = {"w": CODES[0, :96].reshape(6, 4, 2, 2), "codes": CODES[1, :64].reshape(4, 1, 16)}
    model = parse(text, one=np.uint8(1), two=np.uint8(2), s=random(4), t=random(4, seed=1), **constants)
    feed = {"x": CODES[2, :36].reshape(1, 4, 3, 3), "wide": CODES[3, :72].reshape(1, 8, 3, 3)}
    check(model, feed | {"v": random(2, 32)}, expected=peer)


HEADS = {
    "stored transposed": "logits = MatMul(h, turned)",
    "stored twice": "logits = Gemm<transB = 1>(h, twin)",
    "one weight": "logits = Gemm<transB = 1>(h, table)",
    "transposed by a node": "t = Transpose(table) logits = MatMul(h, t)",
    "in branches": """logits = If(go) <
        then_branch = a () => (p) { p = MatMul(h, turned) },
        else_branch = b () => (q) { q = MatMul(rows, turned) }>""",
}


def language_model(head, table, turned=None):
    text = f"""g (int64[n] ids, bool go) => (rows, logits) {{
        rows = Gather(table, ids)
        h = Tanh(rows)
        {head}
    }}"""
    constants = {"table": table, "twin": table, "turned": table.T.copy() if turned is None else turned}
    return parse(text, **{name: value for name, value in constants.items() if name in text})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("head", HEADS)
def test_a_tied_embedding_is_read_from_the_head(head, dtype):
    table = random(1001, 70, dtype=dtype)
    model = language_model(HEADS[head], table)
    assert f"sardonyx.Gather{'' if dtype == np.float32 else 'Half'}Columns" in operators(model)
    ids = np.int64([0, 1000, -1, -1001, 17, 17, *range(300, 700)])
    feeds = [{"ids": ids, "go": np.array(go)} for go in (True, False)]
    check(model, *feeds, tolerance=1e-5 if dtype == np.float32 else 2e-3)
    loaded = session(model)
    assert_same(loaded.run(["rows"], feeds[0]), [table[ids]], 0)
    with pytest.raises(sardonyx.InvalidArgument, match="index 1001 is out of range"):
        loaded.run(None, feeds[0] | {"ids": np.int64([1001])})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("place", [(0, 0), (69, 0), (16, 257), (0, 1000), (69, 1000)])
def test_a_head_that_differs_in_one_element_is_not_tied(place, dtype):
    table = random(1001, 70, dtype=dtype)
    turned = table.T.copy()
    turned[place] = np.nextafter(turned[place], dtype(np.inf))
    assert "Gather" in operators(language_model(HEADS["stored transposed"], table, turned))


@pytest.mark.uninstrumented
@pytest.mark.parametrize("head", [*HEADS.values(), "p = MatMul(h, turned) logits = Mul(p, factor)"])
@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 384), (np.float16, 768)])
def test_a_tied_embedding_is_held_once(tmp_path, head, dtype, width):
    model = language_model(head, random(16 * SIZE, width, dtype=dtype))
    model.graph.initializer.append(onnx.numpy_helper.from_array(dtype(0.125), "factor"))
    onnx.save(model, path := tmp_path / "model.onnx")
    _, held = weigh(lambda: sardonyx.InferenceSession(path))
    assert 20 < held < 24 * 1.25


def given(model, weights, threads=1):
    options = sardonyx.SessionOptions()
    options.add_initializer("w", sardonyx.OrtValue.ortvalue_from_numpy(weights))
    return sardonyx.InferenceSession(model, options, intra_threads=threads)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("step", ["{y} = MatMul({x}, w)", "{y} = Gemm<alpha = 2.0>({x}, w)"])
def test_sessions_given_one_value_share_it_until_the_last_goes(step):
    weights = random(2 * SIZE, 2 * SIZE)
    model = chain(step, 1, shape=f"1, {2 * SIZE}", w=np.zeros_like(weights)).SerializeToString()
    feed = {"x0": random(1, 2 * SIZE)}
    first, first_cost = weigh(lambda: given(model, weights))
    second, second_cost = weigh(lambda: given(model, weights, threads=2))
    assert first_cost > 15
    assert second_cost < 2
    expected = first.run(None, feed)
    del first
    assert_same(second.run(None, feed), expected, 0)
    before = memory("VmRSS")
    del second
    assert before - memory("VmRSS") > 15


def test_a_changed_value_reaches_new_sessions_only():
    weights = np.eye(SIZE, dtype=np.float32)
    model = chain("{y} = MatMul({x}, w)", 1, w=WEIGHTS).SerializeToString()
    sessions = []
    for last in (1, 2, 3, 1):
        weights[-1, -1] = last
        sessions.append(given(model, weights))
    weights[:] = 0
    feed = {"x0": np.ones((1, SIZE), np.float32)}
    assert [each.run(None, feed)[0][0, -1] for each in sessions] == [1, 2, 3, 1]
