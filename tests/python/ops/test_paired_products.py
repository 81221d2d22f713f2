"""Products by Winograd's identity are as right as plain ones. The operator runs on any processor."""

from pathlib import Path

import numpy as np
import pytest

import sardonyx
from sardonyx import _native
from support import PLAIN, check, in_own_format, node_model, operators, parse, random, session

PAIRED = "sardonyx.PairedLinear"
FLAGS = set(Path("/proc/cpuinfo").read_text().split())
PAYS = {"AuthenticAMD", "vaes"} <= FLAGS and _native.active_instruction_set().startswith("avx2")


def paired(x, weights, *more, constant=(1,), **attributes):
    model, feed = node_model(
        "PairedLinear", [x, weights, *more], constant=constant, domain="ai.sardonyx", **attributes
    )
    return in_own_format(model), feed


def multiply(x, weights):
    model, feed = paired(x, weights)
    return session(model).run(None, feed)[0]


def multiply_plainly(x, weights):
    model, feed = node_model("MatMul", [x, weights], constant=(1,))
    return session(model, PLAIN).run(None, feed)[0]


def largest_error(actual, x, weights):
    """As a share of the sum of an element's own terms' sizes."""
    x, weights = x.astype(np.float64), weights.astype(np.float64)
    return (np.abs(actual - x @ weights) / (np.abs(x) @ np.abs(weights))).max()


@pytest.mark.parametrize("seed", range(24))
def test_random_shapes_and_epilogues(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([1, 2, 11, 12, 13, 30, 131, 300]))
    depth, columns = int(rng.choice([8, 72, 77, 264, 1000])), int(rng.choice([16, 50, 144, 400]))
    x, weights = random(rows, depth, seed=seed), random(depth, columns, seed=seed)
    bias, residual = random(columns), random(rows, columns, seed=99)
    transposed = seed % 2
    stored = np.ascontiguousarray(weights.T) if transposed else weights
    constant = (1, 2) if seed % 3 else ()
    model, feed = paired(x, stored, bias, residual, constant=constant, transB=transposed, activation="Tanh")
    expected = np.tanh(x.astype(np.float64) @ weights + bias + residual).astype(np.float32)
    check(model, feed, expected=[expected], tolerance=1e-4)


@pytest.mark.parametrize("rows", [3, 40])
@pytest.mark.parametrize("seed", range(6))
def test_rows_columns_and_features_of_any_size(seed, rows):
    rng = np.random.default_rng(seed)
    row_sizes, feature_sizes, column_sizes = (
        10 ** rng.uniform(-span, span, n) for n, span in ((rows, 25), (520, 2), (160, 4))
    )
    # Inputs in raw units meet weights that make up for them; one sign, as after a Relu, is the worse case.
    x = (np.abs(random(rows, 520, seed=seed)) * row_sizes[:, None] * feature_sizes).astype(np.float32)
    weights = (random(520, 160, seed=seed) / feature_sizes[:, None] * column_sizes).astype(np.float32)
    assert largest_error(multiply(x, weights), x, weights) <= 1e-6


@pytest.mark.parametrize("rows", [3, 21])
@pytest.mark.parametrize("extreme", [np.nan, np.inf, -np.inf, 3e38, -1e25])
def test_an_extreme_input_reaches_its_own_row_alone(extreme, rows):
    x, weights = random(rows, 520), random(520, 160) / 50
    before = multiply(x, weights)
    x[1, 300] = extreme
    after = multiply(x, weights)
    np.testing.assert_array_equal(np.delete(after, 1, 0), np.delete(before, 1, 0))
    np.testing.assert_allclose(after[1], x[1].astype(np.float64) @ weights, rtol=1e-5)


def test_a_row_of_zeros_gives_zeros_without_a_sign():
    x = random(20, 520)
    x[5], x[6] = 0, -0.0
    assert multiply(x, random(520, 160))[5:7].tobytes() == bytes(2 * 160 * 4)


def spoiled(value):
    weights = random(264, 160)
    weights[70, 150] = value
    return weights


@pytest.mark.parametrize(
    "weights",
    [
        spoiled(0),
        spoiled(np.inf),
        spoiled(np.nan),
        spoiled(-3e38),
        np.sign(random(264, 160)),
        random(264, 160).astype(np.float16).astype(np.float32),
        np.eye(264, 160, dtype=np.float32) + random(264, 160) / 1e4,
    ],
    ids=["zero", "infinity", "nan", "lowest", "signs", "halves", "near identity"],
)
def test_weights_with_structure_are_multiplied_plainly(weights):
    x = random(20, 264)
    x[3, 70] = 1e9
    np.testing.assert_array_equal(multiply(x, weights), multiply_plainly(x, weights))


def faint_outside_blocks(count, faintness):
    return random(256, 256) * (faintness + np.kron(np.eye(count), np.ones((256 // count,) * 2)))


@pytest.mark.parametrize("factor", [1e2, 1e4, 1e6, 1e8, 1e12])
@pytest.mark.parametrize("kind", ["outlier", "outliers", "eight blocks", "two blocks", "raw unit"])
def test_weights_that_no_scales_make_even(kind, factor):
    x, weights = random(20, 256, seed=1), random(256, 256)
    if kind == "outlier":
        x, weights = random(20, 768, seed=1), random(768, 256)
        weights[5, 0] = factor
    elif kind == "outliers":
        weights[5, :16] *= factor
    elif kind == "eight blocks":
        weights = faint_outside_blocks(8, 1 / factor)
    elif kind == "two blocks":
        weights = faint_outside_blocks(2, 1e-4)
        x[:, :128] *= factor
    else:
        x[:, 7] *= factor
        weights[7] /= factor
    weights = weights.astype(np.float32)
    plain_error = largest_error(multiply_plainly(x, weights), x, weights)
    assert largest_error(multiply(x, weights), x, weights) <= max(plain_error, 1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_dense_weights_in_any_units_are_paired(seed):
    if not _native.active_instruction_set().startswith("avx2"):
        pytest.skip("only AVX2 has the tile")
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-2, 2, (520, 1)) * 10 ** rng.uniform(-4, 4, 160)
    x, weights = random(20, 520), (rng.laplace(size=(520, 160)) * units).astype(np.float32)
    assert not np.array_equal(multiply(x, weights), multiply_plainly(x, weights))


def test_the_rewrite_applies_where_it_pays_and_can_be_switched_off():
    model = parse(
        "g (float[?, ?, 256] x) => (y) { p = MatMul(x, w) q = Add(p, b) y = Relu(q) }",
        w=random(256, 256),
        b=random(256),
    )
    x = random(2, 30, 256)
    check(model, {"x": x})
    plain = session(model, PLAIN).run(None, {"x": x})[0]
    assert np.array_equal(session(model).run(None, {"x": x})[0], plain) != PAYS
    assert operators(model) == [PAIRED if PAYS else "sardonyx.Linear"]
    switched_off = sardonyx.InferenceSession(
        model.SerializeToString(), disabled_optimizers=["WinogradInnerProduct"]
    )
    np.testing.assert_array_equal(switched_off.run(None, {"x": x})[0], plain)


@pytest.mark.parametrize("seed", range(8))
def test_pointwise_convolutions_are_such_products(seed):
    numbers = np.random.default_rng(seed)
    rank, depth, columns = 1 + seed % 3, int(numbers.choice([192, 264])), int(numbers.choice([192, 272]))
    look_alike = ["", "", "", "", "", f"<strides = {[2] * rank}>", f"<pads = {[1] * 2 * rank}>", ""][seed]
    model = parse(
        f"""g (float[?, {depth}{", ?" * rank}] x) => (y) {{
            p = Conv{look_alike}(x, w, b)
            r = Conv{look_alike}(x, v)
            q = Add(p, r)
            y = LeakyRelu(q)
        }}""",
        w=random(columns, depth, *[1] * rank),
        v=random(columns, depth, *[1] * rank, seed=1),
        b=random(columns),
    )
    feeds = [{"x": random(batch, depth, *numbers.integers(1, 14, rank))} for batch in (2, 1, 0)]
    check(model, *feeds)
    assert operators(model).count(PAIRED) == (2 if PAYS and not look_alike else 0)
