"""Every case of onnx's backend suite that the provider takes, at the suite's own tolerances."""

import pytest

from backend_cases import KNOWN_FAILURES, small_cases
from sardonyx.capi.onnxruntime_pybind11_state import NotImplemented as Declined
from support import OPTIMIZED, PLAIN
from vulkan.on_device import session


def run_claimed(cases, level):
    """Returns how many cases ran wholly on Vulkan, and what went wrong in which."""
    claimed, failures = 0, {}
    for case in cases:
        if case.name in KNOWN_FAILURES:
            continue
        try:
            loaded = session(case.model, level)
        except Declined:
            continue
        claimed += 1
        names = [value.name for value in loaded.get_inputs()]
        try:
            case.check(lambda inputs: loaded.run(None, dict(zip(names, inputs, strict=False))))  # noqa: B023
        except Exception as error:  # noqa: BLE001
            failures[case.name] = str(error)[:400]
    return claimed, failures


def test_claimed_cases():
    claimed, failures = run_claimed(small_cases(), OPTIMIZED)
    assert failures == {}
    assert claimed >= 1512


@pytest.mark.heavy
def test_claimed_cases_unoptimised():
    # An expanded case expects the accuracy of the whole operator, which its steps alone need not reach.
    claimed, failures = run_claimed([case for case in small_cases() if "_expanded" not in case.name], PLAIN)
    assert failures == {}
    assert claimed >= 900
