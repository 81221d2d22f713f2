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


def test_a_near_tie_excuses_only_what_it_may_give(save):
    model = save("g (float[3] x) => (y) { y = ArgMax(x) }")
    tie, clear = ({"x": np.float32([0.7, second, 0.1])} for second in (0.7000001, 0.9))

    def diverging(*calls):
        cases = [
            Case(feed, {"y": np.int64([ours])}, {"y": np.int64([theirs])}) for feed, ours, theirs in calls
        ]
        return [each["y"].diverges for each in judge(model, cases, PRACTICAL)]

    assert diverging((tie, 0, 1), (tie, 2, 1), (tie, 1, 2), (clear, 0, 1)) == [False, True, True, True]


def test_a_near_tie_may_change_a_shape(save):
    model = save(
        "g (float[2] x) => (y) { kept = Greater(x, least) y = NonZero(kept) }", least=np.float32(0.7)
    )
    case = Case({"x": np.float32([0.9, 0.7])}, {"y": np.int64([[0, 1]])}, {"y": np.int64([[0]])})
    assert judge(model, [case], PRACTICAL)[0]["y"].is_tie


def test_a_steep_call_does_not_excuse_another(save):
    model = save("g (float[64] x) => (y) { y = Sin(x) }")
    feeds = [{"x": random(64) * np.float32(gain)} for gain in (2000, 1)]
    cases = [
        Case(feed, {"y": np.sin(feed["x"]) * np.float32(1.01)}, {"y": np.sin(feed["x"])}) for feed in feeds
    ]
    assert [each["y"].diverges for each in judge(model, cases, PRACTICAL)] == [False, True]


@pytest.mark.parametrize("spoilt", [np.zeros_like, np.negative, np.flip])
def test_no_sensitivity_lets_nonsense_pass(save, spoilt):
    feed = {"x": np.float16(random(256))}
    model = save("g (float16[256] x) => (y) { a = Mul(x, gain) y = Sin(a) }", gain=np.float16(1000))
    (y,) = sardonyx.InferenceSession(model).run(None, feed)
    assert judge(model, [Case(feed, {"y": spoilt(y)}, {"y": y})], STRICT)[0]["y"].diverges


def test_tokens_and_masks_are_judged_by_the_elements_that_differ():
    assert compare_values(np.int32([50257, 11]), np.int32([50257, 13]), 1e-3).diverges
    mask = np.arange(100) < 50
    assert not compare_values(np.arange(100) < 51, mask, 1e-3, sensitivity=0.01).diverges
    assert compare_values(np.arange(100) < 60, mask, 1e-3, sensitivity=0.01).diverges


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
