"""`sardonyx verify`, and the comparison and search behind it."""

import math

import numpy as np
import onnx
import onnx.reference
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sardonyx
from sardonyx._cli.bisection import first_faulty
from sardonyx._measure.agreement import difference
from sardonyx._measure.judgement import PRACTICAL, STRICT, Case, Standard, compare_values, judge
from sardonyx._measure.runtimes import Runtime
from support import parse, random

CHAIN = """chain (float[512] x) => (float[512] y) {
    a = Relu(x)
    b = Add(a, a)
    [scale] c = Mul(b, factor)
    d = Add(c, x)
    y = Add(d, a)
}"""


@pytest.mark.parametrize("reference", ["plain", "onnxruntime"])
def test_a_sound_model_passes(cli, dense, reference):
    assert "All outputs agree" in cli("verify", dense, "--vs", reference, "-s", "batch=5").out
    assert cli("verify", dense, "--vs", reference, "--json").json["passed"] is True


@pytest.mark.parametrize("reference", ["plain", "onnxruntime"])
def test_names_the_first_nan_in_a_model_with_external_data(cli, reference):
    model = parse(CHAIN, factor=np.full(512, np.nan, np.float32))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    outcome = cli("verify", "model.onnx", "--vs", reference, status=1)
    assert "The first value with NaN is 'c', from Mul node 'scale'." in outcome.out


def test_a_neighbouring_token_is_no_agreement():
    assert compare_values(np.int64([30_001]), np.int64([30_000]), 1e-4).diverges
    assert not compare_values(np.float32([30_001]), np.float32([30_000]), 1e-4).diverges


def test_follows_values_that_a_subgraph_captures(cli, save):
    model = save(
        """g (float[2] x, bool go) => (float[2] y) {
            spoilt = Mul(x, factor)
            y = If(go) <then_branch = t () => (float[2] a) { a = Add(spoilt, x) },
                        else_branch = e () => (float[2] b) { b = Identity(x) }>
        }""",
        factor=np.float32("nan"),
    )
    assert cli("verify", model, "--json", status=1).json["first_fault"]["value"] == "spoilt"


@pytest.fixture
def faulty_optimizer(monkeypatch):
    """Doubles the factor in optimised runs, unless the value `b` is an output: a fusion that is wrong."""
    load = Runtime.load

    def load_wrongly(runtime, path, threads, *, optimize=True):
        model = onnx.load(path)
        if optimize and "b" not in [output.name for output in model.graph.output]:
            model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(6), "factor"))
            session = sardonyx.InferenceSession(model.SerializeToString())
            return lambda feed: session.run(None, feed)
        return load(runtime, path, threads, optimize=optimize)

    monkeypatch.setattr(Runtime, "load", load_wrongly)


@pytest.mark.usefixtures("faulty_optimizer")
def test_names_a_faulty_fusion(cli, save):
    model = save(CHAIN, factor=np.float32(3))
    fault = cli("verify", model, "--json", status=1).json["first_fault"]
    assert (fault["value"], fault["op_type"], fault["vanishes_with"]) == ("c", "Mul", ["b"])
    shown = cli("verify", model, status=1).out
    assert "diverges is 'c', from Mul node 'scale'. It differs by 1.0e+00" in shown
    assert "vanishes when 'b'" in shown
    cli("verify", model, "--tolerance", 2)


@pytest.fixture
def quantized(save):
    """Some of its values lie so near to a tie that the least difference rounds them the other way."""
    return save(
        """g (float[64, 64] x) => (float[64, 64] y, int64[64, 1] label) {
            codes = QuantizeLinear(x, step)
            rounded = DequantizeLinear(codes, step)
            product = MatMul(rounded, weights)
            coarse = QuantizeLinear(product, wide_step, middle)
            y = DequantizeLinear(coarse, wide_step, middle)
            label = ArgMax <axis = 1> (y)
        }""",
        step=np.float32(0.0041),
        wide_step=np.float32(0.11),
        middle=np.uint8(128),
        weights=random(64, 64),
    )


@pytest.fixture
def spoil(monkeypatch):
    """Scales the input of each optimised run."""
    load = Runtime.load

    def by(factor):
        def load_spoilt(runtime, path, threads, *, optimize=True):
            run = load(runtime, path, threads, optimize=optimize)
            return lambda feed: run({"x": feed["x"] * np.float32(factor if optimize else 1)})

        monkeypatch.setattr(Runtime, "load", load_spoilt)

    return by


@pytest.mark.parametrize("reference", ["plain", "onnxruntime"])
def test_a_quantised_model_is_judged_by_its_own_sensitivity(cli, quantized, spoil, reference):
    spoil(1 + 2e-5)
    y = cli("verify", quantized, "--vs", reference, "--json").json["outputs"]["y"]
    assert 1e-3 < y["difference"] < y["allowed"] < 0.05
    assert "own sensitivity to rounding" in cli("verify", quantized, "--vs", reference).out
    cli("verify", quantized, "--vs", reference, "--tolerance", 1e-4, status=1)
    spoil(1.05)
    assert "DIVERGES" in cli("verify", quantized, "--vs", reference, status=1).out


def test_a_float_model_gets_no_such_allowance(cli, save, spoil):
    spoil(1 + 2e-5)
    model = save("g (float[64] x) => (float[64] y) { a = Mul(x, gain) y = Sin(a) }", gain=np.float32(100.3))
    assert cli("verify", model, "--json", status=1).json["outputs"]["y"]["allowed"] == 1e-4


def test_a_half_precision_model_is_judged_likewise(save):
    model = save(
        "g (float16[16, 64] x) => (y) { a = MatMul(x, weights) b = Tanh(a) y = MatMul(b, weights) }",
        weights=random(64, 64).astype(np.float16),
    )
    expected = onnx.reference.ReferenceEvaluator(str(model)).run(
        None, feed := {"x": np.float16(random(16, 64))}
    )
    case = Case.of(feed, ["y"], sardonyx.InferenceSession(model).run(None, feed), expected)
    (sound,), (strict,) = (judge(model, [case], standard) for standard in (STRICT, Standard(1e-4)))
    assert (sound["y"].diverges, strict["y"].diverges) == (False, True)


def test_a_near_tie_may_fall_either_way_in_a_programs_calls(save):
    model = save("g (float[3] x) => (y) { y = ArgMax(x) }")

    def diverges(scores, standard):
        case = Case({"x": np.float32(scores)}, {"y": np.int64([0])}, {"y": np.int64([1])})
        return judge(model, [case], standard)[0]["y"].diverges

    assert diverges([0.7, 0.7000001, 0], STRICT)
    assert not diverges([0.7, 0.7000001, 0], PRACTICAL)
    assert diverges([0.7, 0.701, 0], PRACTICAL)


def test_a_long_chain_takes_few_probes():
    parents = {str(index): [str(index - 1)] for index in range(1000)}
    probed = []

    def is_faulty(name):
        probed.append(name)
        return int(name) >= 617

    assert first_faulty("999", parents, is_faulty) == "617"
    assert len(probed) <= 11


@given(st.data())
def test_the_culprits_parents_are_sound_in_any_graph(data):
    parents = {
        str(index): [str(parent) for parent in data.draw(st.sets(st.integers(-1, index - 1), max_size=3))]
        for index in range(12)
    }
    faulty = data.draw(st.sets(st.sampled_from(list(parents)))) | {"11"}
    culprit = first_faulty("11", parents, faulty.__contains__)
    assert culprit in faulty
    assert not faulty & set(parents[culprit])


@pytest.mark.parametrize(
    ("actual", "expected", "apart"),
    [
        (np.array([1.0, 9.0]), np.array([2.0, 10.0]), 0.1),
        (np.array([0.5]), np.array([0.0]), 0.5),
        (np.array(np.nan), np.array(np.nan), 0),
        (np.array([np.inf, 1]), np.array([np.inf, 2]), 0.5),
        (np.array([np.nan]), np.array([1.0]), math.inf),
        (np.array([np.inf]), np.array([-np.inf]), math.inf),
        (np.array([0], np.uint8), np.array([200], np.uint8), 1),
        (random(2, 1), random(2), math.inf),
        (np.array([1]), np.array([1.0]), math.inf),
        (np.array(["a"], object), np.array(["b"], object), math.inf),
        ([{1: 3.0, 2: 4.0}], [{2: 4.0, 1: 2.0}], 0.25),
        ([{1: 3.0}], [{2: 3.0}], math.inf),
        ([None], [None], 0),
        ([None], [random(1)], math.inf),
        ([], [random(1)], math.inf),
    ],
)
def test_difference(actual, expected, apart):
    assert difference(actual, expected) == pytest.approx(apart)
