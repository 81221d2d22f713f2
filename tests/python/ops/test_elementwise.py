"""Unary and binary operators, Where and Clip."""

import math

import numpy as np
import pytest

import sardonyx
from support import (
    PLAIN,
    assert_same,
    assert_same_bits,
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

SIGNED = [np.int8, np.int16, np.int32, np.int64]
INTEGERS = [*SIGNED, np.uint8, np.uint16, np.uint32, np.uint64]
NUMBERS = [*INTEGERS, np.float32, np.float64]
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-30, -1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan]

erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)


def integers(*shape, dtype, seed=0):
    """From the whole range of the type."""
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def numbers(*shape, dtype, seed=0):
    return (integers if dtype in INTEGERS else random)(*shape, dtype=dtype, seed=seed)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


SHAPES = [
    ((), ()),
    ((1,), (1, 1)),
    ((37,), ()),
    ((3, 1), (1, 5)),
    ((0, 3), (3,)),
    ((70001,), (70001,)),
    ((5000, 3), (3,)),
    ((5000, 3), (5000, 1)),
    ((3, 700, 2), (3, 1, 2)),
    ((2, 90, 7, 7), (90, 1, 1)),
    ((2, 9, 3001), (9, 1)),
    ((4, 1, 300), (1, 60, 300)),
    ((3, 1, 5, 1, 7, 1), (1, 40, 1, 6, 1, 2)),
    ((7, 33, 1, 255), (33, 3, 1)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16, np.float64])
def test_broadcasting(dtype):
    for first, second in SHAPES:
        a, b = numbers(*first, dtype=dtype), numbers(*second, dtype=dtype, seed=1)
        with np.errstate(all="ignore"):
            check_node("Sub", [a, b], expected=[a - b], tolerance=0)
            check_node("Sub", [b, a], expected=[b - a], tolerance=0)


def test_broadcasting_changes_between_runs():
    model = parse("g (float[a,b,c] x, float[d,e,f] y) => (z) { z = Mul(x, y) }")
    rng = np.random.default_rng(0)
    feeds = []
    for _ in range(60):
        shape = rng.choice([2, 3, 17, 64, 300], 3) if rng.random() < 0.2 else rng.integers(1, 40, 3)
        shape[0] = min(shape[0], 17)
        feeds.append({name: random(*np.where(rng.random(3) < 0.4, 1, shape).tolist()) for name in "xy"})
    check(model, *feeds, expected=lambda _, feed: [feed["x"] * feed["y"]], tolerance=0)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_type(dtype):
    a, b = numbers(3, 37, dtype=dtype), numbers(37, dtype=dtype, seed=1)
    a[0, :9] = b[:9]
    b[b == 0] = 1
    cases = {
        "Add": np.add,
        "Mul": np.multiply,
        "Max": np.maximum,
        "Min": np.minimum,
        "Mod": np.mod,
        "Equal": np.equal,
        "Less": np.less,
        "Greater": np.greater,
        "LessOrEqual": np.less_equal,
        "GreaterOrEqual": np.greater_equal,
    }
    if dtype in INTEGERS:
        cases |= {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}
        assert_same(run_node("BitwiseNot", [a]), [~a])
        assert_same(run_node("Div", [a, b]), [(a - np.fmod(a, b)) // b])
    for op, function in cases.items():
        assert_same(run_node(op, [a, b], opset=28), [function(a, b)], 0)
    assert_same(run_node("Mod", [a, b], fmod=1), [np.fmod(a, b)], 0)
    assert_same(run_node("Abs", [a]), [np.abs(a)], 0)
    assert_same(run_node("Sign", [a]), [np.sign(a)], 0)
    assert_same(run_node("Where", [a < b, a, b]), [np.minimum(a, b)], 0)
    low, high = np.sort(b[:2])
    assert_same(run_node("Clip", [a, low, high]), [np.clip(a, low, high)], 0)
    assert_same(run_node("Clip", [a, high, low]), [np.full_like(a, low)], 0)
    assert_same(run_node("Clip", [a, None, high]), [np.minimum(a, high)], 0)


@pytest.mark.parametrize("dtype", SIGNED)
def test_arithmetic_traps(dtype):
    lowest = np.array([np.iinfo(dtype).min], dtype)
    check_node("Div", [lowest, dtype(-1)], expected=[lowest])
    check_node("Div", [lowest, dtype(-1)], constant=(0, 1), expected=[lowest])
    check_node("Mod", [lowest, dtype(-1)], expected=[np.zeros(1, dtype)])
    check_node("Neg", [lowest], constant=(0,), expected=[lowest])
    check_node("Mul", [lowest, lowest], constant=(0, 1), expected=[np.zeros(1, dtype)])
    for op in ("Div", "Mod"):
        for constant in ((), (0, 1)):
            with pytest.raises(sardonyx.Error, match="divided by zero"):
                run_node(op, [lowest, dtype(0)], constant=constant)


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_shifts_by_any_amount(direction, dtype):
    amounts = np.arange(-2, 70).astype(dtype)
    check_node("BitShift", [integers(4, 1, dtype=dtype), amounts], direction=direction, opset=28)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_in_binary_operators(dtype):
    a = np.array(SPECIALS, dtype)
    b = a[:, None]
    with np.errstate(all="ignore"):
        for op, function in {"Max": np.maximum, "Min": np.minimum, "Mod": np.mod, "Div": np.divide}.items():
            np.testing.assert_array_equal(run_node(op, [a, b], opset=28)[0], function(a, b))
        for exponent in (2, 3, 4, -1, 0.5, -0.5, 0, 1.7):
            expected = np.power(a.astype(np.float64), np.full(a.shape, dtype(exponent))).astype(dtype)
            np.testing.assert_allclose(run_node("Pow", [a, dtype(exponent)])[0], expected, rtol=1e-6)


def test_integer_powers_are_exact():
    bases, exponents = np.array([3, -3, 7, 1, -1, 2]), np.array([39, 39, 0, -5, -5, -1], np.int8)
    check_node("Pow", [bases, exponents], expected=[np.array([3**39, -(3**39), 1, 1, -1, 0])])
    check_node(
        "Pow", [np.float32([-1, 1]), np.int64(2**60 + 1)], constant=(1,), expected=[np.float32([-1, 1])]
    )
    check_node("Pow", [np.int32([4, 9]), np.float32(0.5)], expected=[np.int32([2, 3])])


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_variadic_output_may_overwrite_any_input(op):
    model = parse(f"g (float[5,999] x, float[999] y) => (z) {{ t = Neg(x)  z = {op}(y, y, t, y, t) }}")
    x, y = random(5, 999), random(999)
    stack = np.stack(np.broadcast_arrays(y, y, -x, y, -x))
    check(model, {"x": x, "y": y}, expected=[getattr(np, op.lower())(stack, axis=0)])
    check_node(op, [x], expected=[x])


def test_strings_and_bools():
    words = np.array([["a", "long enough to live on the heap"], ["", "a"]], object)
    one = np.array(["a"], object)
    check_node("Equal", [words, one], expected=[words == one])
    flags = np.array([[True], [False]])
    check_node("Where", [flags, words, one], expected=[np.where(flags, words, one)])
    a, b = random(3, 41) > 0, random(41) > 0
    for op, expected in {"And": a & b, "Or": a | b, "Xor": a ^ b, "Equal": a == b}.items():
        check_node(op, [a, b], expected=[expected])
    check_node("Not", [a], expected=[~a])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.complex128])
def test_where_broadcasts_all_three(dtype):
    flags, x, y = random(2, 1, 30, 31) > 0, random(2, 12, 30, 31, dtype=dtype), dtype(-7)
    np.testing.assert_array_equal(run_node("Where", [flags, x, y])[0], np.where(flags, x, y))


FUNCTIONS = {
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Erf": erf,
    "Sin": np.sin,
    "Cos": np.cos,
    "Atan": np.arctan,
    "Tanh": np.tanh,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sigmoid": sigmoid,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.where(x < 0, x * np.float32(0.01), x),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Swish": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
}


def sweep():
    magnitudes = np.concatenate([np.geomspace(1e-36, 1e38, 1500), np.linspace(0, 20, 4001), [80, 88.5, 2e5]])
    return np.concatenate([magnitudes, -magnitudes, SPECIALS]).astype(np.float32)


@pytest.mark.parametrize("op", FUNCTIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
def test_relative_accuracy(op, dtype, tolerance):
    x = sweep()
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    (actual,) = run_node(op, [x.astype(dtype)], opset=29)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-36)


def test_gelu_is_accurate_and_reaches_its_limits():
    x = sweep()
    x = x[np.isfinite(x)]
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        forms = {
            "none": wide * erfc(-wide / math.sqrt(2)) / 2,
            "tanh": wide * sigmoid(math.sqrt(8 / math.pi) * (wide + 0.044715 * wide**3)),
        }
    for form, expected in forms.items():
        (actual,) = run_node("Gelu", [x], approximate=form)
        assert np.all(np.abs(actual - expected) <= 1e-6 * np.abs(wide))
        np.testing.assert_array_equal(actual[np.abs(x) > 20], np.maximum(x, 0)[np.abs(x) > 20])
        assert np.isnan(run_node("Gelu", [np.float32([np.nan])], approximate=form)[0]).all()


def test_bounded_functions_reach_their_limits_exactly():
    x = np.float32([-np.inf, -1e9, -100, 0, 100, 1e9, np.inf])
    for op, expected in {"Tanh": np.sign(x), "Erf": np.sign(x), "Sigmoid": (np.sign(x) + 1) / 2}.items():
        assert_same(run_node(op, [x]), [expected], 0)
    assert run_node("Cos", [np.float32(0)]) == run_node("Exp", [np.float32(0)]) == [1]


def test_rounding_keeps_the_sign_of_zero():
    x = np.float32([-0.0, 0.0, -0.4, 0.4, -0.5, 0.49999997, 8388609])
    for op, function in {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}.items():
        assert run_node(op, [x])[0].tobytes() == function(x).tobytes()


def test_every_length_of_tail():
    model = parse("g (float[n] x) => (a, b, c) { a = Sigmoid(x)  b = Neg(x)  c = Add(x, x) }")
    check(model, *({"x": random(n)} for n in [*range(70), 100003]))


@pytest.mark.parametrize("op", ["Gelu", "BiasGelu", "FastGelu", "QuickGelu", "BiasSplitGelu", "BiasAdd"])
def test_microsoft_activations(op):
    x, bias = random(2, 3, 10), random(10)
    if op == "BiasSplitGelu":
        left, right = np.split(x + bias, 2, axis=-1)
        expected = [(left * right * erfc(-right / math.sqrt(2)) / 2).astype(np.float32)]
    else:
        expected = [x + bias + x] if op == "BiasAdd" else peer
    count = {"Gelu": 1, "QuickGelu": 1, "BiasAdd": 3}.get(op, 2)
    check_node(op, [x, bias, x][:count], domain="com.microsoft", expected=expected)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [random(2, 3), random(4)], {}, "cannot be broadcast"),
        ("Add", [random(2), np.int32([1, 2])], {}, "same element type"),
        ("And", [random(2), random(2)], {}, "float"),
        ("PRelu", [random(3, 1), random(4)], {}, "slope"),
        ("Clip", [random(4), random(2)], {}, "one value"),
        ("Clip", [random(4), random(0)], {}, "one value"),
        ("Gelu", [random(4)], {"approximate": "fast"}, "approximate"),
        ("Mod", [random(4), random(4)], {"fmod": 2}, "fmod"),
        ("BitShift", [np.uint8([1]), np.uint8([1])], {}, "direction"),
        ("Max", [random(4), None, random(4)], {}, "required"),
        ("SwiGLU", [random(2, 4), random(4)], {}, "same shape"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    for symbolic in (False, True):
        model, feed = node_model(op, inputs, symbolic=symbolic, opset=28, **attributes)
        with pytest.raises(sardonyx.Error, match=message):
            session(model, PLAIN).run(None, feed)


def test_shape_arithmetic_is_worked_out_at_load():
    model = parse(
        """g (float[n] x) => (open, same, less, back) {
            s = Shape(x)
            open = Equal(s, minus_one)
            twice = Mul(s, two)
            narrow = Cast<to=6>(twice)
            wide = Cast<to=7>(narrow)
            half = Div(wide, two)
            same = Equal(half, s)
            next = Add(s, two)
            less = Less(s, next)
            chosen = Where(open, two, next)
            back = Sub(chosen, s)
        }""",
        minus_one=[-1],
        two=[2],
    )
    check(model, {"x": random(0)}, {"x": random(5)})
    assert operators(model) == []


def test_shape_arithmetic_assumes_nothing_about_sizes():
    model = parse(
        """g (float[n] x, float[m] y) => (a, b, c, d, e) {
            s = Shape(x)
            t = Shape(y)
            a = Equal(s, t)
            b = Cast<to=9>(s)
            below = Sub(s, three)
            c = Div(below, two)
            narrow = Cast<to=6>(s)
            wrapped = Mul(narrow, large)
            d = Less(wrapped, zero)
            e = Add(s, largest)
        }""",
        two=[2],
        three=[3],
        large=np.int32([2**30]),
        zero=np.int32([0]),
        largest=[2**63 - 1],
    )
    check(model, *({"x": random(n), "y": random(2)} for n in (0, 2, 5)))


@pytest.mark.parametrize(
    ("op", "exact"), [("Exp", np.exp), ("Tanh", np.tanh), ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)))]
)
def test_doubles_are_good_to_a_few_last_places(op, exact):
    magnitudes = np.concatenate(
        [np.geomspace(1e-300, 700, 3000), np.linspace(0, 30, 5000), [709.7, 710, 740, 746, 1e300]]
    )
    x = np.concatenate([magnitudes, -magnitudes, SPECIALS])
    with np.errstate(over="ignore"):
        expected = exact(x.astype(np.longdouble)).astype(np.float64)
    np.testing.assert_allclose(run_node(op, [x])[0], expected, rtol=7e-16, atol=5e-324)


@pytest.mark.parametrize("op", ["Floor", "Ceil", "Round"])
def test_doubles_round_exactly(op):
    edges = [0.49999999999999994, 2.0**52 - 0.5, 2.0**52 + 1, 2.0**51 + 0.5, 5e-324]
    x = np.concatenate([np.arange(-40, 40) / 4, edges, np.negative(edges), SPECIALS, np.zeros(32)])
    assert_same_bits(run_node(op, [x])[0], getattr(np, op.lower())(x))


@pytest.mark.parametrize(
    ("op", "attributes", "exact"),
    [
        ("Asin", {}, np.arcsin),
        ("Acos", {}, np.arccos),
        ("Celu", {"alpha": 0.25}, lambda x: np.where(x < 0, 0.25 * np.expm1(x / 0.25), x)),
        ("Celu", {"alpha": -0.5}, lambda x: np.where(x < 0, -0.5 * np.expm1(x / -0.5), x)),
    ],
)
def test_floats_near_zero_and_one(op, attributes, exact):
    small = np.geomspace(1e-20, 1, 2000)
    x = np.concatenate([small, -small, 1 - small, small - 1, SPECIALS]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64))
    np.testing.assert_allclose(run_node(op, [x], **attributes)[0], expected, rtol=2e-6)


@pytest.mark.parametrize("most", [3, 1000, 2**31 - 1])
def test_int32_divides_exactly_in_vectors(most):
    rng = np.random.default_rng(0)
    b = rng.integers(2, most, 4000, endpoint=True) * rng.choice([-1, 1], 4000)
    a = rng.integers(-(2**31), 2**31, 4000)
    a[::3] -= np.fmod(a[::3], b[::3])
    a[:4], b[:4] = [-(2**31), -(2**31), 2**31 - 1, -5], [1, -(2**31), -(2**31), -(2**31)]
    a[-40], b[-40] = -(2**31), -1
    inputs = [a.astype(np.int32), b.astype(np.int32)]
    check_node("Div", inputs, expected=[((a - np.fmod(a, b)) // b).astype(np.int32)])
    check_node("Mod", inputs, expected=[(a % b).astype(np.int32)])
    check_node("Mod", inputs, fmod=1, expected=[np.fmod(a, b).astype(np.int32)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_remainder_of_floats_is_exact(dtype):
    a, b = (random(5000, dtype=dtype, seed=i) * 10 ** (random(5000, seed=i + 2) * 4) for i in (0, 1))
    a[::4] = b[::4] * np.arange(1250, dtype=np.float32)
    assert_same_bits(run_node("Mod", [a, b], fmod=1)[0], np.fmod(a, b))


@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [(np.float64, 2.0), (np.float64, 3), (np.float64, 0.5), (np.float32, 2), (np.int64, 3), (np.int32, 2)],
)
def test_one_usual_exponent_gives_what_many_would(dtype, exponent):
    x = (
        integers(90, dtype=dtype)
        if np.dtype(dtype).kind == "i"
        else np.append(SPECIALS, random(90)).astype(dtype)
    )
    (one,), (many,) = (run_node("Pow", [x, each]) for each in (np.array(exponent), np.full(len(x), exponent)))
    np.testing.assert_allclose(one, many, rtol=3e-16)
    np.testing.assert_array_equal(np.signbit(one[one == 0]), np.signbit(many[many == 0]))
