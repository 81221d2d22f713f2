"""Reduce*, ArgMax, TopK, running sums, losses, Einsum and Det."""

import itertools

import numpy as np
import pytest

from support import assert_same, check, check_node, node_model, operators, parse, random, run_node

FORMULAS = {
    "Sum": np.sum,
    "Mean": np.mean,
    "Max": np.max,
    "Min": np.min,
    "Prod": np.prod,
    "L1": lambda x, **k: np.sum(np.abs(x), **k),
    "L2": lambda x, **k: np.sqrt(np.sum(x * x, **k)),
    "SumSquare": lambda x, **k: np.sum(x * x, **k),
    "LogSum": lambda x, **k: np.log(np.sum(x, **k)),
    "LogSumExp": lambda x, **k: np.log(np.sum(np.exp(x), **k)),
}


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_set_of_axes(name, dtype):
    x = (1 + random(3, 5, 2, 37) / 50).astype(dtype)
    model, _ = node_model("Reduce" + name, [x, ints(0)], symbolic=True, keepdims=0)
    sets = [axes for n in range(1, 5) for axes in itertools.combinations(range(4), n)]

    def expected(_, feed):
        return [FORMULAS[name](x.astype(np.float64), axis=tuple(feed["x1"])).astype(dtype)]

    check(model, *({"x0": x, "x1": ints(*axes)} for axes in sets), expected=expected)


@pytest.mark.parametrize("name", ["Sum", "Max", "L2"])
@pytest.mark.parametrize("shape", [(1, 200001, 1), (2, 30001, 3), (1, 3000, 70), (2, 90, 1100), (5000, 3, 1)])
def test_large(name, shape):
    x = random(*shape)
    expected = FORMULAS[name](x.astype(np.float64), axis=1, keepdims=True).astype(np.float32)
    check_node("Reduce" + name, [x, ints(1)], constant=[1], expected=[expected])


@pytest.mark.parametrize("columns", [1, 2])
def test_long_sums_stay_accurate(columns):
    x = np.full((3_000_000, columns), 0.1, np.float32)
    assert_same(run_node("ReduceMean", [x, ints(0)]), [x[:1]], 3e-6)


def test_a_long_sum_of_integers_takes_each_once():
    x = np.arange(300_002).reshape(-1, 2)
    check_node("ReduceSum", [x, ints(0)], constant=[1], expected=[x.sum(0, keepdims=True)])


@pytest.mark.parametrize("name", ["Sum", "Prod", "Max", "Min", "L1", "SumSquare"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integers_are_exact_and_wrap(name, dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min + 1, limits.max, (3, 4, 5), dtype)
    expected = FORMULAS[name](x, axis=(0, 2)).astype(dtype)
    check_node("Reduce" + name, [x, ints(0, -1)], keepdims=0, expected=[expected])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.bool_, np.float16])
def test_extremes_of_narrow_types(dtype):
    x = (random(4, 3) * 2).astype(np.int8).astype(dtype)
    for name in ["Max", "Min"]:
        check_node("Reduce" + name, [x, ints(1)], keepdims=0, expected=[FORMULAS[name](x, axis=1)])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Sum", 0),
        ("Prod", 1),
        ("Max", -np.inf),
        ("Min", np.inf),
        ("L2", 0),
        ("LogSumExp", -np.inf),
        ("Mean", 0),
    ],
)
def test_empty_sets(name, value):
    check_node("Reduce" + name, [random(2, 0, 3), ints(1)], expected=[np.full((2, 1, 3), value, np.float32)])


def test_no_axes_still_applies_the_formula():
    x = random(2, 9)
    check_node("ReduceSumSquare", [x], noop_with_empty_axes=1, expected=[x * x])


def test_intermediate_sums_may_leave_the_range_of_floats():
    x = np.float32([[3e38, 3e38], [1, 3]])
    np.testing.assert_allclose(run_node("ReduceMean", [x, ints(1)])[0], [[3e38], [2]], 1e-6)
    x = np.float32([[3e30, 4e30], [3e-30, 4e-30]])
    np.testing.assert_allclose(run_node("ReduceL2", [x, ints(1)])[0], [[5e30], [5e-30]], 1e-6)
    x = np.float32([[1e4, 1e4], [-np.inf, -np.inf], [np.inf, 0], [np.nan, np.inf]])
    expected = np.float32([1e4 + np.log(2), -np.inf, np.inf, np.nan])
    check_node("ReduceLogSumExp", [x, ints(1)], keepdims=0, expected=[expected])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["Max", "Min"])
def test_nan_is_the_extreme(name, axis):
    x = random(43, 43)
    np.fill_diagonal(x[:40], np.nan)
    check_node("Reduce" + name, [x, ints(axis)], keepdims=0, expected=[FORMULAS[name](x, axis=axis)])
    check_node("Arg" + name, [x], axis=axis, keepdims=0, expected=[getattr(x, "arg" + name.lower())(axis)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_arg_extremes_break_ties(dtype, axis):
    x = np.round(random(3, 21, 70)).astype(dtype)
    for op, last in itertools.product(["ArgMax", "ArgMin"], [0, 1]):
        check_node(op, [x], axis=axis, select_last_index=last)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int64])
@pytest.mark.parametrize(("axis", "k"), [(0, 3), (1, 1), (1, 7), (1, 300), (2, 0)])
def test_top_k_is_stable(dtype, axis, k):
    x = np.round(random(3, 300, 5) * 9).astype(dtype)
    for largest in [0, 1]:
        order = np.argsort(-x if largest else x, axis, kind="stable").take(range(k), axis)
        expected = [np.take_along_axis(x, order, axis), order]
        check_node("TopK", [x, ints(k)], outputs=2, axis=axis, largest=largest, expected=expected)


def test_top_k_ranks_nan_highest():
    x = random(100)
    x[[5, 70]] = np.nan
    assert run_node("TopK", [x, ints(3)], outputs=2)[1].tolist() == [5, 70, np.nanargmax(x)]
    assert run_node("TopK", [x, ints(1)], outputs=2, largest=0)[1].tolist() == [np.nanargmin(x)]


@pytest.mark.parametrize("op", ["CumSum", "CumProd"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_running_totals(op, dtype):
    x = (random(3, 600, 4) / 20 + 1).astype(dtype)
    for axis, exclusive, reverse in itertools.product([0, -1], [0, 1], [0, 1]):
        check_node(op, [x, np.int64(axis)], exclusive=exclusive, reverse=reverse, opset=26)


def test_log_cum_sum_exp():
    x = np.float32([[-np.inf, -np.inf, 1000, 1000, np.inf, np.inf, np.nan, 0]])
    with np.errstate(all="ignore"):
        check_node("LogCumSumExp", [x], axis=1, opset=29, expected=[np.logaddexp.accumulate(x, 1)])


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy(reduction):
    labels = np.int32([[0, 4, -100], [2, 2, 1]])
    inputs = [random(2, 5, 3), labels, np.abs(random(5))]
    check_node("SoftmaxCrossEntropyLoss", inputs, outputs=2, reduction=reduction, ignore_index=-100)


EINSUMS = {
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "bqhd,bkhd->bhkq": [(2, 4, 3, 5), (2, 6, 3, 5)],
    "abc,cde->abde": [(2, 3, 4), (4, 5, 6)],
    "abcd,cde->abe": [(2, 3, 4, 5), (4, 5, 6)],
    "bqc,bchw->bqhw": [(2, 3, 4), (2, 4, 5, 6)],
    "i,i": [(5,), (5,)],
    "i,j->ji": [(5,), (3,)],
    ",ij->j": [(), (3, 2)],
    "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
    "ij,jk,kl->li": [(2, 3), (3, 4), (4, 5)],
    "ij,ij,ij->i": [(2, 3), (2, 3), (1, 3)],
    "aBc": [(2, 3, 4)],
    "iij,jk->ik": [(3, 3, 2), (2, 4)],
    "ii": [(3, 3)],
    "bij,bjk->bki": [(2, 3, 0), (2, 0, 4)],
    "ab,bcd->acd": [(0, 3), (3, 2, 2)],
}


@pytest.mark.parametrize("equation", EINSUMS)
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
def test_einsum(equation, dtype):
    inputs = [(3 * random(*shape, seed=i)).astype(dtype) for i, shape in enumerate(EINSUMS[equation])]
    check_node("Einsum", inputs, equation=equation, expected=[np.einsum(equation, *inputs)])


def test_einsum_broadcasts_a_summed_axis():
    a, b = random(2, 1), random(3, 4)
    model, feed = node_model("Einsum", [a, b], equation="ij,jk->ik")
    check(model, feed, expected=[a * b.sum(0)])


def test_einsum_of_unknown_rank():
    model = parse('g (float[] a, float[] b) => (y) { y = Einsum <equation = "...i,i->..."> (a, b) }')
    check(model, {"a": random(2, 3), "b": random(3)}, {"a": random(2, 4, 5), "b": random(5)})


def test_einsum_is_a_plain_product():
    model, _ = node_model(
        "Einsum", [random(2, 3, 4), random(2, 4, 5)], equation="bij,bjk->bik", symbolic=True
    )
    assert operators(model) == ["MatMul"]


def test_det():
    x = random(3, 6, 6)
    x[1, 2] = 0
    check_node("Det", [x])
    check_node("Det", [random(2, 0, 0)], expected=[np.ones(2, np.float32)])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("ReduceSum", [random(2), ints(1)], {}, "out of range"),
        ("ArgMax", [random(2, 0)], {"axis": 1}, "is empty"),
        ("TopK", [random(2), ints(3)], {"outputs": 2}, "k must be"),
        ("TopK", [random(2), ints(-1)], {"outputs": 2}, "k must be"),
        ("CumSum", [random(2), np.int64(1)], {}, "out of range"),
        ("NegativeLogLikelihoodLoss", [random(1, 3), ints(3)], {}, "not one of 3 classes"),
        ("Einsum", [random(2, 3)], {"equation": "ijk"}, "does not fit"),
        ("Einsum", [random(2, 3)], {"equation": "ij->k"}, "no input has"),
        ("Einsum", [random(2, 3)], {"equation": "ii"}, "diagonal"),
        ("Det", [random(2, 3)], {}, "square"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    with pytest.raises(Exception, match=message):
        run_node(op, inputs, **attributes)


SLICES = [
    (700, 2, 1),
    (530, 3, 1),
    (40, 11, 1),
    (300, 16, 1),
    (70, 24, 1),
    (37, 128, 1),
    (3, 131, 1),
    (90, 5, 3),
    (1, 4, 7),
    (2, 19, 45),
]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *itertools.product(["Sum", "Max", "Min"], [np.float32, np.float64, np.int32, np.int64, np.uint32]),
        *itertools.product(["Max", "Min"], [np.uint8, np.int8]),
    ],
)
def test_short_and_long_slices_of_each_type(name, dtype):
    inputs = [
        (random(*shape) * 40).astype(np.int64).astype(dtype)
        for shape in [*SLICES, (1, 70000, 1), (1, 30000, 3)]
    ]
    model, _ = node_model("Reduce" + name, [inputs[0], ints(1)], constant=[1], symbolic=True, keepdims=0)
    results = iter([FORMULAS[name](x, axis=1).astype(dtype)] for x in inputs)
    check(model, *({"x0": x} for x in inputs), expected=lambda *_: next(results), tolerance=0)


@pytest.mark.parametrize("name", ["Max", "Min", "LogSumExp", "L2"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SLICES[::3])
def test_special_values_stay_in_their_slices(name, dtype, shape):
    x = random(*shape, dtype=dtype)
    x.flat[::97] = np.resize([np.nan, np.inf, -np.inf], len(x.flat[::97]))
    x[-1, :, 0] = -np.inf
    with np.errstate(all="ignore"):
        expected = [FORMULAS[name](x, axis=1)]
    check_node("Reduce" + name, [x, ints(1)], constant=[1], keepdims=0, expected=expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_extremes_of_short_slices(dtype, op, last):
    inputs = [(random(*shape) * 2).astype(np.int64).astype(dtype) for shape in SLICES]
    for x in inputs if np.dtype(dtype).kind == "f" else []:
        x.flat[::53] = np.nan

    def expected(_, feed):
        x, find = feed["x0"], getattr(np, op.lower())
        return [x.shape[1] - 1 - find(x[:, ::-1], 1) if last else find(x, 1)]

    model, _ = node_model(op, inputs[:1], symbolic=True, axis=1, keepdims=0, select_last_index=last)
    check(model, *({"x0": x} for x in inputs), expected=expected)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_softmax_of_short_slices(op, dtype, tolerance):
    inputs = [random(*shape, dtype=dtype) * 3 for shape in SLICES]
    for x in inputs:
        x.flat[::101] = np.resize([-np.inf, np.nan], len(x.flat[::101]))

    def expected(_, feed):
        shifted = feed["x0"].astype(np.longdouble) - feed["x0"].max(1, keepdims=True)
        logarithms = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        return [(np.exp(logarithms) if op == "Softmax" else logarithms).astype(dtype)]

    model, _ = node_model(op, inputs[:1], symbolic=True, axis=1)
    check(model, *({"x0": x} for x in inputs), expected=expected, tolerance=tolerance)
