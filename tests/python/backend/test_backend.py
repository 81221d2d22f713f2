"""onnx's backend suite, at its own tolerances."""

import pickle

import pytest

import sardonyx
import sardonyx.backend
from backend_cases import KNOWN_FAILURES, network_case, network_paths, small_cases
from model_cache import expecting, options_for
from support import OPTIMIZED, PLAIN

CASES = [
    pytest.param(
        case,
        id=case.name,
        marks=pytest.mark.xfail(
            case.name in KNOWN_FAILURES, reason=KNOWN_FAILURES.get(case.name, ""), strict=True
        ),
    )
    for case in small_cases()
]


def prepare(model, level=OPTIMIZED, save_to=""):
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(save_to)
    return sardonyx.backend.prepare(model, sess_options=options)


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    case.check(prepare(case.model).run)
    # An expanded case expects the accuracy of the whole operator, which its steps alone need not reach.
    if "_expanded" not in case.name:
        case.check(prepare(case.model, PLAIN).run)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=pytest.mark.heavy if i % 8 else ())
        for i, case in enumerate(small_cases())
        if case.name not in KNOWN_FAILURES
    ],
)
def test_case_from_the_cache(case, tmp_path):
    def bits(folder, *events):
        with expecting(*events):
            run = sardonyx.backend.prepare(case.model, sess_options=options_for(folder)).run
        return pickle.dumps([list(run(inputs)) for inputs, _ in case.data_sets])

    assert bits(tmp_path, "written") == bits(tmp_path, "read") == bits("")


@pytest.mark.heavy
@pytest.mark.parametrize("case", CASES)
def test_case_after_saving(case, tmp_path):
    prepare(case.model, save_to=tmp_path / "saved.onnx")
    case.check(prepare(tmp_path / "saved.onnx").run)


@pytest.mark.heavy
@pytest.mark.parametrize("path", network_paths(), ids=lambda path: path.stem)
def test_network(path):
    case = network_case(path)
    case.check(prepare(case.model).run)
