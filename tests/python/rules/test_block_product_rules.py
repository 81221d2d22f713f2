"""MatMulNBits nodes that share their rows, or their weights with an embedding."""

import numpy as np
import pytest

from quantized import block_weights
from support import PLAIN, check, operators, parse, peer, random, session

JOINT = "sardonyx.JointMatMulNBits"
DEPTH = 96


def plain_run(model, feed):
    return session(model, PLAIN).run(None, feed)


class Products:
    """Writes nodes, and gathers their weights."""

    def __init__(self):
        self.constants = {}

    def __call__(self, name, columns, *, x="x", bits=4, block=32, level=4, zero_points=None, bias=False):
        weights, _, _ = block_weights(DEPTH, columns, bits, block, zero_points, seed=ord(name[0]))
        given = dict(zip("wszgb", [*weights, None, random(columns) if bias else None], strict=True))
        self.constants |= {name + key: value for key, value in given.items() if value is not None}
        inputs = ", ".join('""' if value is None else name + key for key, value in given.items())
        form = f"K={DEPTH}, N={columns}, bits={bits}, block_size={block}, accuracy_level={level}"
        return f"{name} = com.microsoft.MatMulNBits<{form}>({x}, {inputs})\n"

    def model(self, outputs, body):
        return parse(f"g (float[b, n, {DEPTH}] x) => ({outputs}) {{ {body} }}", **self.constants)


def check_rows(model):
    feeds = [{"x": random(*shape, DEPTH)} for shape in [(1, 1), (2, 3), (1, 0), (1, 300)]]
    check(model, *feeds, expected=plain_run)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_products_of_the_same_rows_are_joined(bits):
    product = Products()
    body = product("q", 201, bits=bits, bias=True) + "r = Neg(q)\n"
    body += product("k", 5, bits=bits, zero_points="packed") + product("v", 64, bits=bits, bias=True)
    model = product.model("r, k, v", body)
    assert operators(model) == [JOINT, "Neg"]
    check_rows(model)


@pytest.mark.parametrize("other", [{"bits": 8}, {"block": 16}, {"level": 0}, {"x": "negated"}])
def test_unlike_products_stay_apart(other):
    product = Products()
    model = product.model("q, k", "negated = Neg(x)\n" + product("q", 20) + product("k", 20, **other))
    assert JOINT not in operators(model)
    check_rows(model)


def test_a_product_whose_bias_is_another_stays_apart():
    product = Products()
    body = product("q", 20) + "m = ReduceSum<keepdims=0>(q, axes)\n" + product("k", 20, bias=True)
    product.constants["axes"] = np.int64([0, 1])
    model = product.model("k", body.replace("kb)", "m)"))
    assert JOINT not in operators(model)
    check_rows(model)


@pytest.mark.parametrize(
    "gating",
    [
        "s = Sigmoid(g) a = Mul(g, s) y = Mul(a, u)",
        'a = Gelu<approximate="tanh">(g) y = Mul(u, a)',
        "a = Relu(g) y = Mul(a, u)",
    ],
)
@pytest.mark.parametrize("bias", [False, True])
def test_a_gate_joins_the_product_that_it_multiplies(gating, bias):
    product = Products()
    model = product.model("y", product("g", 75, bias=bias) + product("u", 75, bias=bias) + gating)
    assert operators(model) == [JOINT]
    check_rows(model)


def test_products_in_half_precision_are_joined():
    product = Products()
    body = product("g", 75, bias=True, zero_points="float") + product("u", 75) + "a = Relu(g) y = Mul(a, u)\n"
    body += product("q", 9) + product("k", 33, bias=True)
    halves = {k: v.astype(np.float16) if v.dtype == np.float32 else v for k, v in product.constants.items()}
    model = parse(f"g (float16[n, {DEPTH}] x) => (y, q, k) {{ {body} }}", **halves)
    assert [op for op in operators(model) if op != "Cast"] == [JOINT, JOINT]
    check(model, {"x": random(3, DEPTH).astype(np.float16)}, expected=plain_run)


@pytest.mark.parametrize(("outputs", "gate_columns"), [("y, u", 75), ("y, a", 75), ("y", 1)])
def test_a_gate_stays_apart_if_it_is_read_or_broadcast(outputs, gate_columns):
    product = Products()
    model = product.model(
        outputs, product("g", gate_columns) + product("u", 75) + "a = Relu(g) y = Mul(a, u)"
    )
    assert "Mul" in operators(model)
    check_rows(model)


def tied_model(bits, zero_points, change=None):
    product = Products()
    head = product("h", 1001, x="rows", bits=bits, zero_points=zero_points)
    given = product.constants
    own = {"table": given["hw"].reshape(1001, -1), "scales": given["hs"], "zeros": given.get("hz")}
    own = {name: value.copy() for name, value in own.items() if value is not None}
    if change:
        own[change][-1, 0] += 1
    gather = f"GatherBlockQuantized<bits={bits}, block_size=32>(table, ids, {', '.join(list(own)[1:])})"
    return parse(
        f"g (int64[b, n] ids) => (h, rows) {{ rows = com.microsoft.{gather} {head} }}", **given, **own
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed"])
def test_a_tied_embedding_is_read_from_the_head(bits, zero_points):
    model = tied_model(bits, zero_points)
    assert operators(model) == ["sardonyx.GatherBlockColumns", "microsoft.MatMulNBits"]
    feed = {"ids": np.int64([[0, 1000, -1], [-1001, 17, 17]])}
    np.testing.assert_array_equal(session(model).run(None, feed)[1], peer(model, feed)[1])
    check(model, feed, {"ids": np.int64([[1001, -1002, *range(300)]])}, expected=plain_run, tolerance=0)


@pytest.mark.parametrize("change", ["table", "scales", "zeros"])
def test_an_embedding_that_differs_from_the_head_is_not_tied(change):
    assert "microsoft.GatherBlockQuantized" in operators(tied_model(4, "packed", change))
