"""The sweep of single operators, `bench/operators/`."""

from collections import Counter

import pytest

from operators import Timing, markdown, sweep
from operators.case import op
from operators.operands import real, weights
from operators.sweep import measure, select


def test_cases_are_many_and_have_distinct_names():
    names = Counter(str(case) for _, case in select())
    assert len(names) >= 500
    assert [name for name, count in names.items() if count > 1] == []


def test_a_name_shows_operands_constants_and_attributes():
    case = op("Gemm", real(2, 3), weights(4, 3), None, transB=1, note="a head")
    assert str(case) == "Gemm(f32[2,3] f32{4,3} - transB=1), a head"


def test_patterns_pick_cases_and_each_is_timed_at_each_thread_count():
    timings = sweep([1, 2], [r"^Activations: Relu\(f32\[1,64\]"], seconds=0.001)
    assert [(each.case, each.threads, each.problem) for each in timings] == [
        ("Relu(f32[1,64])", threads, None) for threads in (1, 2)
    ]
    assert all(each.seconds > 0 and each.peer_seconds > 0 and each.slowdown > 0 for each in timings)


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        (op("RandomUniformLike", real(100), seed=1.0), "the results differ by"),
        (op("Add", real(2), real(3)), "sardonyx failed"),
    ],
)
def test_a_case_that_goes_wrong_gets_no_figure(case, problem):
    timing = measure("Family", case, 1, 0.001)
    assert timing.slowdown is None
    assert timing.problem.startswith(problem)


def test_markdown_counts_and_lists_the_losses():
    slowdowns = {"Fast": 1 / 6, "Level": 1.0, "Slow": 1.5, "A|B": 4.0}
    timings = [Timing("Some", name, 1, each * 1e-3, 1e-3, each) for name, each in slowdowns.items()]
    text = markdown([*timings, Timing("Other", "Wrong", 1, problem="the results differ")])
    assert "| 1 | 4 | 1.00x | 2 (50.0%) | 1 (25.0%) |" in text
    assert "| Some | 4 | 1.00x | 0.25x |" in text
    assert "| `A\\|B` | 1 | 4.00 ms | 1.00 ms | 0.25x |\n| `Slow` | 1 | 1.50 ms | 1.00 ms | 0.67x |" in text
    assert "Level" not in text
    assert "- `Wrong`: the results differ" in text


@pytest.mark.heavy
def test_every_case_agrees_with_the_peer():
    assert [each for each in sweep([2], seconds=1e-6) if each.problem] == []
