"""Identities, spelled-out activations and chains of elementwise operators."""

import ast
import itertools

import numpy as np
import pytest
from onnx import helper

import sardonyx
from support import PLAIN, check, node_model, operators, parse, random, session

FUSED = "sardonyx.FusedElementwise"
OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow"}


def formula(text, inputs="float[n,37] x", dtype=np.float32, **constants):
    """A model of a Python expression, in which a call is the operator of that name."""
    lines = []

    def emit(op, operands, keywords=()):
        attributes = ", ".join(f"{keyword.arg}={ast.unparse(keyword.value)}" for keyword in keywords)
        operands = ", ".join(map(visit, operands))
        lines.append(f"t{len(lines)} = {op}{f'<{attributes}>' if attributes else ''}({operands})")
        return f"t{len(lines) - 1}"

    def visit(node):
        match node:
            case ast.Name():
                return node.id
            case ast.BinOp():
                return emit(OPERATORS[type(node.op)], [node.left, node.right])
            case ast.Call():
                return emit(node.func.id, node.args, node.keywords)
        constants[f"c{len(constants)}"] = np.array(ast.literal_eval(node), dtype)
        return f"c{len(constants) - 1}"

    result = visit(ast.parse(text, mode="eval").body)
    return parse(f"g ({inputs}) => ({result}) {{ {'  '.join(lines)} }}", **constants)


def unoptimized(model, feed):
    return session(model, PLAIN).run(None, feed)


def check_formula(text, expected_operators):
    model = formula(text)
    check(model, {"x": random(3, 37) * 3}, {"x": random(0, 37)}, expected=unoptimized)
    assert operators(model) == expected_operators


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Exp(1 * x / 1 + 0 - 0) ** 1", ["Exp"]),
        (f"Exp(x) + {[0] * 37}", ["Exp"]),
        (f"x + {[0] * 36 + [1]}", ["Add"]),
        ("x + [[[0]]]", ["Add"]),
        ("0 - x", ["Sub"]),
        ("1 / x", ["Div"]),
        ("x * 1.0001", ["Mul"]),
        ("Sum(x, x)", ["Add"]),
        ("Exp(Dropout(x))", ["Exp"]),
        ("Max(0, x)", ["Relu"]),
        ("Exp(Max(-1e999, x))", ["Exp"]),
        ("Min(Max(x, -1), 2)", ["Clip"]),
        ("Clip(Relu(x), -3, -1)", ["Clip"]),
        ("Max(x, [[[0]]])", ["Max"]),
        ("Max(x, 0, x)", ["Max"]),
    ],
)
def test_identities(text, expected):
    check_formula(text, expected)


def test_a_neutral_constant_may_still_broadcast():
    model = formula("x + [0, 0, 0]", "float[n] x")
    check(model, {"x": random(1)}, {"x": random(3)})


@pytest.mark.parametrize(
    ("types", "casts"),
    [
        ("float32 float32", 0),
        ("float16 float32 float16", 0),
        ("bool float32 bool", 0),
        ("int32 int64 int8", 1),
        ("uint8 int16 float32", 1),
        ("float32 int32 bool", 2),
        ("float32 float16 float32", 2),
        ("int32 float32 int32", 2),
        ("int8 uint32 int64", 2),
        ("uint8 int8 int32", 2),
        ("int32 float64 int8", 2),
    ],
)
def test_cast_chains(types, casts):
    first, *rest = map(np.dtype, types.split())
    text = "x"
    for dtype in rest:
        text = f"Cast({text}, to={helper.np_dtype_to_tensor_dtype(dtype)})"
    model = formula(text, f"{first.name.replace('float32', 'float')}[n] x")
    x = np.float32([-0.2, 0, 0.9, 1.0001]) if first.kind == "f" else np.int64([-3, 0, 200, 2**24 + 1])
    check(model, {"x": x.astype(first)}, tolerance=0)
    assert operators(model).count("Cast") == casts


CUBIC = "(x + 0.044715 * x ** 3)"
GATES = [
    "(1 + Erf(x / 1.4142135))",
    "(Erf(0.70710678 * x) + 1)",
    "(1 - Erf(Neg(x) * 0.70710678))",
    f"(1 + Tanh(0.79788456 * {CUBIC}))",
    "(1 + Tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)))",
    "(Tanh(0.7978846 * (x + x * (x * (0.044715 * x)))) + [[1]])",
    "(Tanh((x * x * x * 0.044715 + x) * 0.7979) + 1)",
]


@pytest.mark.parametrize("gate", GATES)
def test_gelu_in_any_order(gate):
    for factors in itertools.permutations(["x", "0.5", gate]):
        check_formula(" * ".join(factors), ["Gelu"])
    check_formula(f"x * {gate} / 2", ["Gelu"])


def test_gelu_with_half_constants():
    for gate in GATES:
        model = formula(f"0.5 * x * {gate}", "float16[1,n] x", np.float16)
        check(model, {"x": random(1, 99, dtype=np.float16)}, expected=unoptimized, tolerance=1e-3)
        assert operators(model) == ["Cast", "Gelu", "Cast"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x * (0.5 + 0.5 * Erf(x / 1.4142135))", "Gelu"),
        ("Sigmoid(x) * x", "Swish"),
        ("x * Sigmoid(1.702 * x)", "Swish"),
        ("x * Tanh(Softplus(x))", "Mish"),
        ("x * HardSigmoid(x, alpha=0.1666667)", "HardSwish"),
        ("x * Clip(x + 3, 0, 6) / 6", "HardSwish"),
        ("x * (Min(Relu(x + 3), 6) * 0.16666667)", "HardSwish"),
        ("Clip(x + 3, 0, 6) / 6", "HardSigmoid"),
        ("Max(Min(x * 0.2 + 0.5, 1), 0)", "HardSigmoid"),
        ("x * 0.5 * (1 + Erf(x / 1.42))", FUSED),
        ("x * 0.5 * (1 - Erf(x / 1.4142135))", FUSED),
        ("x * 0.5001 * (1 + Erf(x / 1.4142135))", FUSED),
        ("x * [[[0.5]]] * (1 + Erf(x / 1.4142135))", FUSED),
        ("Abs(x) * 0.5 * (1 + Erf(x / 1.4142135))", FUSED),
        ("x * 0.5 * (1 + Tanh(0.79788456 * (x + 0.044715 * x ** 2)))", FUSED),
        ("x * Sigmoid(x + 1)", FUSED),
        ("x / Sigmoid(x)", FUSED),
        ("x * HardSigmoid(x)", FUSED),
        ("x * Clip(x + 3, 0, 5) / 6", FUSED),
        ("Clip(x + 3, 1, 6) / 6", FUSED),
    ],
)
def test_activations_and_look_alikes(text, expected):
    check_formula(text, [expected])


@pytest.mark.parametrize(
    "text",
    [
        "x + b * Sin(a * x) ** 2",
        "Tanh(x + a) * Sigmoid(y + b)",
        "Clip(LeakyRelu(x * a + b, alpha=0.3), -1, 2) - Elu(y, alpha=2.0) / 3",
        "PRelu(x - y, a) * Max(x - y, b) + (x - y) * (x - y)",
        "Abs(a) ** (x * b) + Sqrt(Abs(b)) * y",
    ],
)
def test_chains_give_the_bits_of_their_steps(text):
    model = formula(text, "float[?,?,?] x, float[?,?,?] y, float[?,?,?] a, float[?,?,?] b")
    assert operators(model) == [FUSED]
    for shape, small in [
        ((2, 5, 3001), (1, 5, 1)),
        ((2, 900, 3), (2, 1, 3)),
        ((3, 40, 49), (3, 40, 1)),
        ((1, 1, 7), (1, 1, 1)),
        ((1, 1, 1), (1, 1, 1)),
        ((1, 0, 4), (1, 1, 4)),
    ]:
        feed = {
            "x": random(*shape),
            "y": random(*shape, seed=1),
            "a": random(*small),
            "b": random(*small, seed=1),
        }
        check(model, feed, expected=unoptimized, tolerance=0)


def test_chains_end_at_values_that_are_needed_or_repeated():
    model = parse(
        """g (float[n,9] x, float[n,1] v) => (kept, z) {
            e = Exp(v)  scale = Sqrt(e)
            a = Mul(x, scale)  kept = Tanh(a)
            b = Neg(kept)  z = Mul(b, x)
        }"""
    )
    check(model, {"x": random(4, 9), "v": random(4, 1)})
    assert operators(model) == [FUSED] * 3


@pytest.mark.parametrize(
    "link", ["t{1} = Sin(t{0})", "a{0} = Sin(t{0})  b{0} = Cos(t{0})  t{1} = Mul(a{0}, b{0})"]
)
def test_long_chains(link):
    body = "  ".join(link.format(i, i + 1) for i in range(3000))
    model = parse(f"g (float[n] t0) => (t3000) {{ {body} }}")
    check(model, {"t0": random(5)}, expected=unoptimized, tolerance=0)
    assert len(operators(model)) < 300


def saved_chain(inputs, **attributes):
    model, feed = node_model("FusedElementwise", inputs, domain="ai.sardonyx", **attributes)
    model.opset_import.append(helper.make_opsetid("ai.sardonyx", 1))
    return model, feed


def test_a_saved_chain_runs():
    x = random(5)
    attributes = {"operators": ["LeakyRelu", "Sub"], "operands": [-1, 0, -1], "0.alpha": 3.0}
    check(*saved_chain([x], **attributes), expected=[np.where(x < 0, 3 * x, x) - x])


@pytest.mark.parametrize(
    ("names", "operands", "inputs"),
    [
        (["Exp"], [0], 1),
        (["Exp"], [-2], 1),
        (["Exp"], [-(2**63)], 1),
        (["Exp"], [-1], 2),
        (["Exp"], [-1, -1], 1),
        (["Add"], [-1], 1),
        (["Add"], [-1, -2], 1),
        (["Add"], [-2, -2], 2),
        (["Exp", "Exp"], [-1, -2], 2),
        (["Less"], [-1, -1], 1),
        (["Not"], [-1], 1),
        (["Conv"], [-1], 1),
    ],
)
def test_a_malformed_chain_is_rejected(names, operands, inputs):
    model, _ = saved_chain([random(3)] * inputs, operators=names, operands=operands)
    with pytest.raises(sardonyx.Error, match=r"step|cannot be fused|elementwise function|bool"):
        session(model)
