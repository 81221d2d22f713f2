"""Operators that move data, against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import sardonyx
from support import assert_same, check, check_node, node_model, parse, random, run_node, session

LOWEST, HIGHEST = -(2**63), 2**63 - 1
# One of each width, and strings.
TYPES = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]


def ints(*values):
    return np.array(values, np.int64)


def numbered(*shape, dtype=np.float32):
    values = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    if dtype is object:
        return np.array([f"a string too long to lie inline {v}" for v in values.flat], object).reshape(shape)
    return (values % 2039 if dtype is np.float16 else values).astype(dtype)


def exact(op, inputs, *expected, **arguments):
    check_node(op, inputs, expected=list(expected), tolerance=0, outputs=len(expected), **arguments)


def open_session(op, inputs, **arguments):
    """A function that runs one node on arrays of any sizes, always through the same session."""
    model, _ = node_model(op, inputs, symbolic=True, **arguments)
    opened = session(model, threads=2)
    return lambda *arrays: opened.run(None, {f"x{i}": np.asarray(x) for i, x in enumerate(arrays)})[0]


@pytest.mark.parametrize("dtype", TYPES)
def test_transpose_in_every_order(dtype):
    x = numbered(2, 9, 3, 17, dtype=dtype)
    for perm in itertools.permutations(range(4)):
        assert_same(run_node("Transpose", [x], perm=perm), [x.transpose(perm)], 0)


@pytest.mark.parametrize("dtype", [np.float32, np.uint16, np.uint8])
def test_transpose_tails_and_tiles(dtype):
    transpose = open_session("Transpose", [numbered(1, 1, 1, dtype=dtype)], perm=[0, 2, 1])
    sizes = [0, 1, 2, 3, 4, 5, 8, 9, 16, 31, 64, 129]
    for rows, columns in [*itertools.product(sizes, sizes), (3, 9001), (9001, 3), (300, 517)]:
        x = numbered(2, rows, columns, dtype=dtype)
        assert_same(transpose(x), x.transpose(0, 2, 1), 0)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, bool])
def test_narrow_types_move_unchanged(dtype):
    x = (numbered(3, 5) % 7).astype(dtype)
    exact("Transpose", [x], x.T, opset=25)


def test_slice_bounds():
    bounds = [LOWEST, -6, -5, -2, -1, 0, 1, 4, 5, 9, HIGHEST]
    x = numbered(5, 2)
    cut = open_session("Slice", [x, ints(0), ints(0), ints(0), ints(1)])
    for start, end, step in itertools.product(bounds, bounds, [LOWEST, -2, -1, 1, 3, HIGHEST]):
        # Unlike NumPy, ONNX moves a start before the first element onto it.
        assert_same(cut(x, ints(start), ints(end), ints(0), ints(step)), x[max(start, -5) : end : step], 0)


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_symbolic_slice_sizes_hold_for_every_size(step):
    bounds = list(itertools.product([LOWEST, -2, -1, 0, 2, HIGHEST], repeat=2))
    nodes = "".join(
        f"b{i} = Constant<value_ints=[{start}]>() e{i} = Constant<value_ints=[{end}]>()"
        f"c{i} = Slice(x, b{i}, e{i}, axes, steps) s{i} = Shape(c{i}) "
        for i, (start, end) in enumerate(bounds)
    )
    sizes = ", ".join(f"s{i}" for i in range(len(bounds)))
    model = parse(
        f"g (float[n] x) => (y) {{ {nodes} y = Concat<axis=0>({sizes}) }}", axes=[0], steps=ints(step)
    )
    for n in range(5):
        wanted = ints(*(len(range(n)[max(start, -n) : end : step]) for start, end in bounds))
        check(model, {"x": random(n)}, expected=[wanted])


@pytest.mark.parametrize("dtype", TYPES)
def test_slice_concat_split_expand_tile(dtype):
    x = numbered(4, 6, 35, dtype=dtype)
    exact("Slice", [x, ints(30, 1), ints(2, 9), ints(-1, 0), ints(-3, 2)], x[1::2, :, 30:2:-3])
    for axis in range(3):
        parts = np.split(x, [1, 1, 3], axis)
        exact("Concat", parts, x, axis=axis - 3)
        exact("Split", [x, ints(*(part.shape[axis] for part in parts))], *parts, axis=axis)
    column = numbered(3, 1, 1, dtype=dtype)
    exact("Expand", [column, ints(2, 1, 3, 19)], np.broadcast_to(column, (2, 3, 3, 19)))
    exact("Tile", [x, ints(2, 1, 3)], np.tile(x, (2, 1, 3)))
    exact("Tile", [x, ints(2, 0, 3)], np.tile(x, (2, 0, 3)))


def test_large_copies():
    x = numbered(3, 70, 1031)
    exact("Concat", [x, x[:2]], np.concatenate([x, x[:2]]), axis=0)
    exact("Concat", [x, x[..., :1]], np.concatenate([x, x[..., :1]], 2), axis=2)
    exact("Expand", [x[..., :1], ints(1031)], np.broadcast_to(x[..., :1], x.shape))
    indices = np.arange(-70, 70, 3)
    for axis in (1, 2):
        exact("Gather", [x, indices], x.take(indices, axis), axis=axis)


def test_split_with_only_one_named_output():
    model, feed = node_model("Split", [numbered(1, 8) - 1], outputs=4, opset=18, axis=1, num_outputs=4)
    model.graph.node[0].output[:] = ["", "y1", "", ""]
    del model.graph.output[2:], model.graph.output[0]
    check(model, feed, expected=[np.float32([[2, 3]])])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_any_amount(mode):
    pad = open_session("Pad", [numbered(1, 1), ints(0)], mode=mode)
    amounts = [-1, 0, 1, 2, 11]
    for shape, (top, left, bottom, right) in itertools.product(
        [(3, 4), (4, 3)], itertools.product(amounts, repeat=4)
    ):
        x = numbered(*shape)
        kept = x[max(-top, 0) : shape[0] - max(-bottom, 0), max(-left, 0) : shape[1] - max(-right, 0)]
        wanted = np.pad(kept, np.maximum([(top, bottom), (left, right)], 0), mode)
        assert_same(pad(x, ints(top, left, bottom, right)), wanted, 0)


@pytest.mark.parametrize("dtype", TYPES)
def test_pad_with_a_value(dtype):
    x, value = numbered(2, 3, 4, dtype=dtype), numbered(dtype=dtype)
    wanted = np.full((2, 3, 27), value.item(), x.dtype)
    wanted[..., 20:24] = x
    exact("Pad", [x, ints(20, 3), value, ints(-1)], wanted)


def test_pad_of_nothing():
    exact("Pad", [numbered(0, 2), ints(1, 0, 1, 1)], np.zeros((2, 3), np.float32))
    exact("Pad", [numbered(2), ints(-5, 6)], np.zeros(3, np.float32))
    exact("Pad", [numbered(2), ints(HIGHEST, 1 - HIGHEST)], np.zeros(3, np.float32))


@pytest.mark.parametrize("dtype", TYPES)
def test_gathers(dtype):
    x = numbered(3, 4, 5, dtype=dtype)
    for axis, indices in itertools.product(range(3), [np.int32(-1), ints(), np.int32([[0, -3], [2, 2]])]):
        exact("Gather", [x, indices], x.take(indices, axis), axis=axis)
    indices = np.random.default_rng(0).integers(-4, 4, (2, 200, 3))
    exact("GatherElements", [x, indices], np.take_along_axis(x[:2, :, :3], indices, 1), axis=1)
    exact("GatherND", [x, ints(2, -1, 0, 1).reshape(2, 2)], x[[2, 0], [-1, 1]])
    exact("GatherND", [x, ints(3, 0, -2).reshape(3, 1)], x[[0, 1, 2], [3, 0, -2]], batch_dims=1)


REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint64, bool])
def test_scatter_reductions_with_repeated_indices(reduction, dtype):
    x, updates = (numbered(4, 6) % 5).astype(dtype), (numbered(3, 6) % 7 * 9).astype(dtype)
    if dtype is np.float32:
        x[1, 0] = updates[0, 1] = np.nan
    rows = ints(1, -3, 3)
    wanted = x.copy()
    with np.errstate(all="ignore"):
        REDUCTIONS[reduction].at(wanted, rows, updates)
    exact("ScatterND", [x, rows[:, None], updates], wanted, reduction=reduction)
    exact("ScatterElements", [x, np.tile(rows[:, None], 6), updates], wanted, reduction=reduction)


@pytest.mark.parametrize("dtype", TYPES)
def test_scatter_replaces(dtype):
    x = numbered(3, 7, dtype=dtype)
    exact("ScatterND", [x, ints(2, 0)[:, None], x[:2]], x[[1, 1, 0]])
    exact("ScatterElements", [x, np.tile(np.arange(7)[::-1], (3, 1)), x], x[:, ::-1], axis=1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64])
def test_scatter_means_do_not_overflow(dtype):
    most = (np.finfo if np.issubdtype(dtype, np.floating) else np.iinfo)(dtype).max
    x, updates = np.array([most, 7, -1], dtype), np.array([most, -2, most], dtype)
    wanted = np.array([most, 7, -2 if np.issubdtype(dtype, np.integer) else -1.5], dtype)
    exact("ScatterElements", [x, ints(0, -1, 0), updates], wanted, reduction="mean", opset=29)


@pytest.mark.parametrize("width", [1, 8])
def test_many_scattered_updates_apply_in_order(width):
    count = 200_003
    rows, updates = np.arange(count) // 1000, numbered(count, width)
    x, last = np.zeros_like(updates[:201]), updates[[*range(999, count, 1000), -1]]
    exact("ScatterND", [x, rows[:, None], updates], last)
    exact("ScatterElements", [x, np.tile(rows[:, None], width), updates], last)


def test_scatter_of_a_value_into_itself():
    model = parse(
        "g (float[4] x) => (z) { a = Neg(x) y = ScatterElements(a, i, a) z = Neg(y) }", i=ints(3, 2, 1, 0)
    )
    check(model, {"x": numbered(4)}, expected=[numbered(4)[::-1]])


def test_tensor_scatter_wraps_around():
    inputs = [random(2, 3, 4, 5), random(2, 3, 2, 5), ints(3, 9)]
    check_node("TensorScatter", inputs, opset=24, mode="circular", tolerance=0)


def test_range_keeps_wide_integers():
    exact("Range", [LOWEST, HIGHEST, HIGHEST], ints(LOWEST, -1, HIGHEST - 1))
    exact("Range", [HIGHEST, LOWEST, LOWEST], ints(HIGHEST, -1))
    exact("Range", [np.int16(5), np.int16(5), np.int16(1)], np.int16([]))
    exact("Range", list(np.float32([1, -1, -0.5])), np.float32([1, 0.5, 0, -0.5]))


def test_generators():
    value = np.int16([7])
    exact("ConstantOfShape", [ints(3, 33)], np.full((3, 33), value[0]), value=numpy_helper.from_array(value))
    exact("ConstantOfShape", [ints()], np.float32(0))
    for k in (LOWEST, -1, 2, HIGHEST):
        near = max(min(k, 9), -9)
        exact("EyeLike", [random(3, 4)], np.eye(3, 4, near, np.float32), k=k)
        exact("Trilu", [numbered(2, 3, 4), k], np.triu(numbered(2, 3, 4), near))
        exact("Trilu", [numbered(2, 3, 4), k], np.tril(numbered(2, 3, 4), near), upper=0)
    indices = np.float32([1.9, -1, 3, -4, np.nan, 1e30])
    wanted = np.full((3, 6), "off", object)
    wanted[1, 0] = wanted[2, 1] = "on"
    exact("OneHot", [indices, np.int32(3), np.array(["off", "on"], object)], wanted, axis=0)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("side", [2, 3])
def test_depth_and_space(mode, side):
    check_node("DepthToSpace", [numbered(2, 2 * side**2, 5, 19)], blocksize=side, mode=mode, tolerance=0)
    x = numbered(2, 2, 5 * side, 19 * side)
    check_node("SpaceToDepth", [x], blocksize=side, mode=mode, tolerance=0, opset=28)


def test_reverse_sequence_and_center_crop_pad():
    check_node("ReverseSequence", [numbered(4, 3, 2), ints(4, 1, 3)], tolerance=0)
    check_node("ReverseSequence", [numbered(3, 4), ints(0, 2, 4)], batch_axis=0, time_axis=1, tolerance=0)
    check_node("CenterCropPad", [numbered(7, 2, 4), ints(7, 4)], axes=[-1, 0], tolerance=0)


def test_output_sizes_that_follow_the_data():
    nonzero = open_session("NonZero", [random(1, 1, 1)])
    for x in [
        np.maximum(random(3, 1, 7), 0),
        np.float32([[[-0.0, np.nan]]]),
        random(2, 0, 2),
        random(9, 5, 2),
    ]:
        assert_same(nonzero(x), np.array(x.nonzero()))
    x = numbered(3, 4, dtype=object)
    exact("Compress", [x, [False, True, True]], x[:, 1:3], axis=1)
    exact("Compress", [x, [False]], x.ravel()[:0])


@pytest.mark.parametrize(
    "x",
    [
        np.float32([2, np.nan, -0.0, 0, -np.inf, np.nan, 2, -1]),
        np.uint64([2**64 - 1, 2**63, 1, 2**63]),
        ints(HIGHEST, HIGHEST - 1, LOWEST, HIGHEST),
        np.array(["b", "a", "", "b"], object),
        np.float32([]),
    ],
)
def test_unique(x):
    exact("Unique", [x], *np.unique(x, True, True, True))


def test_unique_slices_in_order_of_appearance():
    x = np.random.default_rng(0).integers(0, 2, (2, 12, 1))
    check_node("Unique", [x], outputs=4, axis=1, sorted=0)


X = numbered(2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Transpose", [X], {"perm": [0, 0]}, "twice"),
        ("Transpose", [X], {"perm": [0]}, "does not suit"),
        ("Concat", [X, X.T], {"axis": 0}, "must be equal"),
        ("Concat", [X, X.astype(np.float64)], {"axis": 0}, "same element type"),
        ("Split", [X, ints(3, -1)], {"outputs": 2}, "does not split"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step of 0"),
        ("Slice", [X, ints(0, 0), ints(1)], {}, "differ in length"),
        ("Gather", [X, ints(2)], {}, "out of range"),
        ("Gather", [X[:0], ints(0)], {}, "out of range"),
        ("GatherElements", [X, np.zeros((1, 4), np.int64)], {}, "reach beyond"),
        ("GatherND", [X, ints(0, 0, 0)], {}, "do not suit"),
        ("ScatterND", [X, ints(LOWEST)[None], X[:1]], {}, "out of range"),
        ("ScatterElements", [X, ints(0)[None], X], {}, "must have the shape"),
        ("TensorScatter", [X, X[:, :2], ints(0, 2)], {"axis": 1, "opset": 24}, "do not fit"),
        ("Expand", [X[:1], ints(-1, 3)], {}, "negative"),
        ("Tile", [X, ints(HIGHEST, 1)], {}, "overflows"),
        ("Pad", [X, ints(-3, 0, 0, 0)], {}, "remove more"),
        ("Pad", [X[:0], ints(1, 0, 0, 0)], {"mode": "edge"}, "no elements"),
        ("Range", [0, 5, 0], {}, "step of 0"),
        ("Range", list(np.float32([0, np.inf, 1])), {}, "no end"),
        ("ReverseSequence", [X, ints(1, 3, 1)], {}, "not within"),
        ("DepthToSpace", [X[None, None]], {"blocksize": 2}, "does not divide"),
        ("Compress", [X, [False, False, True]], {"axis": 0}, "selects position"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    with pytest.raises(sardonyx.Error, match=message):
        run_node(op, inputs, **attributes)
