"""Decides whether two runs' outputs agree.

A model that rounds its values coarsely, to 8 or 16 bits, turns a last-bit difference into a whole step, which
then spreads. So no two sound runs of it agree closely, and it is judged by its own sensitivity to rounding:
how far its outputs move when its constants and inputs are nudged.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from sardonyx import _native
from sardonyx._measure.agreement import DEFAULT_TOLERANCE, difference, holds_nan
from sardonyx._measure.runtimes import SARDONYX, Feed, Runtime

#: The operators that round what they compute, or what they are given, to integers.
_ROUNDING = re.compile(r"(Dynamic)?Quantize.*|Q[A-Z].*|MatMulNBits")
_RANDOM = re.compile(r"Random.*|Bernoulli|Multinomial|Sampling")
#: Each with the share of a value that its last bit may be.
_HALVES: dict[np.dtype[Any], float] = {np.dtype(np.float16): 2**-10, np.dtype(ml_dtypes.bfloat16): 2**-7}
_FLOATS = (*_HALVES, np.dtype(np.float32), np.dtype(np.float64))
#: Classes, indices, tokens and masks, among which a near miss is as wrong as any.
_LABELS = (np.int64, np.bool_)
#: No tolerance applies to these. An int32 may be a token, but also a product, which moves by degrees.
_EXACT = (*_LABELS, np.int32)
#: Scales, biases and norms are enough to stir every rounding, and cost no memory.
_LARGEST_NUDGED_CONSTANT = 1 << 16
_MOST_TRIALS = 8
#: A sound run's difference is one more draw from what the trials draw.
_MARGIN = 2
#: Zeros, or noise, are about 1 away. A bound near that would let anything pass.
_MOST_ALLOWED = 0.5

#: For each call.
_Outputs: TypeAlias = list[list[Any]]


@dataclass(frozen=True)
class Standard:
    tolerance: float
    #: By what share the sensitivity of a model that rounds coarsely is measured, and that of any other.
    #: With 0, the tolerance alone counts.
    coarse_nudge: float = 0
    fine_nudge: float = 0

    def unless_given(self, tolerance: float | None) -> "Standard":
        return self if tolerance is None else Standard(tolerance)


#: To find a fault in one call.
STRICT = Standard(DEFAULT_TOLERANCE, coarse_nudge=1e-4)
#: For the worst of a program's many calls, among which even float32 comes upon a near tie or a steep softmax.
PRACTICAL = Standard(1e-3, coarse_nudge=1e-4, fine_nudge=1e-5)


@dataclass(frozen=True)
class Case:
    """One call, with its outputs by name from the run that is judged and from the reference."""

    feed: Feed
    actual: Mapping[str, Any]
    expected: Mapping[str, Any]

    @classmethod
    def of(cls, feed: Feed, names: Sequence[str], actual: Sequence[Any], expected: Sequence[Any]) -> "Case":
        return cls(feed, dict(zip(names, actual, strict=True)), dict(zip(names, expected, strict=True)))


@dataclass(frozen=True)
class Comparison:
    """Of one value with the same value in the reference's run."""

    difference: float
    diverges: bool
    has_nan: bool
    #: The most that `distance` may be.
    allowed: float
    #: Whether the model's sensitivity to rounding has set that.
    is_sensitive: bool
    #: Whether it is beyond that, but nudges have turned the one value into the other.
    is_tie: bool = False

    @property
    def excuse(self) -> str:
        return "a near tie fell the other way" if self.is_tie else f"rounding allows {self.allowed:.1e}"


def output_names(model: Path) -> list[str]:
    return [info["name"] for info in _native.summarize_model(model)["outputs"]]


def _is_of(value: Any, types: Sequence[type]) -> bool:
    return isinstance(value, np.ndarray) and value.dtype in types


def distance(actual: Any, expected: Any) -> float:
    """The `difference`; but for labels, the share of the elements that differ."""
    apart = difference(actual, expected)
    if not _is_of(expected, _LABELS) or math.isinf(apart):
        return apart
    return float(np.count_nonzero(actual != expected) / max(expected.size, 1))


def compare_values(actual: Any, expected: Any, tolerance: float, sensitivity: float = 0) -> Comparison:
    strict = 0 if _is_of(expected, _EXACT) else tolerance
    allowed = max(strict, min(_MARGIN * sensitivity, _MOST_ALLOWED))
    diverges = distance(actual, expected) > allowed
    return Comparison(difference(actual, expected), diverges, holds_nan(actual), allowed, allowed > strict)


@dataclass
class _Evidence:
    """What the trials have shown of one output of one call."""

    actual: Any
    expected: Any
    tolerance: float
    furthest: float = 0
    gave_actual: bool = False
    gave_expected: bool = False

    def note(self, before: Any, after: Any) -> None:
        def gave(value: Any) -> bool:
            return any(not compare_values(each, value, self.tolerance).diverges for each in (before, after))

        if math.isfinite(apart := distance(after, before)):
            self.furthest = max(self.furthest, apart)
        self.gave_actual = self.gave_actual or gave(self.actual)
        self.gave_expected = self.gave_expected or gave(self.expected)

    def comparison(self, sensitivity: float) -> Comparison:
        found = compare_values(self.actual, self.expected, self.tolerance, sensitivity)
        is_tie = found.diverges and self.gave_actual and self.gave_expected and not found.has_nan
        return replace(found, diverges=False, is_sensitive=True, is_tie=True) if is_tie else found


def judge(
    model: Path | None, cases: Sequence[Case], standard: Standard, reference: str = SARDONYX
) -> list[dict[str, Comparison]]:
    """Sensitivity is measured on `reference`, and only as far as it is needed."""
    calls = [
        {
            name: _Evidence(case.actual[name], value, standard.tolerance)
            for name, value in case.expected.items()
        }
        for case in cases
    ]

    def agree() -> bool:
        return not any(each.diverges for comparisons in judged for each in comparisons.values())

    judged = [{name: each.comparison(0) for name, each in call.items()} for call in calls]
    if model is None or agree() or draws_random_numbers(model):
        return judged
    constants = dict(_native.float_initializers(model, _LARGEST_NUDGED_CONSTANT))
    is_coarse = _rounds_coarsely(model, constants)
    step = standard.coarse_nudge if is_coarse else standard.fine_nudge

    def sensitivity(call: Mapping[str, _Evidence], name: str) -> float:
        # Coarse rounding stirs every call alike. In float32, one steep call says nothing of the others.
        return max(each[name].furthest for each in (calls if is_coarse else [call]) if name in each)

    for unmoved, moved in _trials(model, cases, constants, step, reference) if step else ():
        for call, before, after in zip(calls, unmoved, moved, strict=True):
            for evidence, *values in zip(call.values(), before, after, strict=True):
                evidence.note(*values)
        judged = [
            {name: each.comparison(sensitivity(call, name)) for name, each in call.items()} for call in calls
        ]
        if agree():
            break
    return judged


def draws_random_numbers(model: Path) -> bool:
    return any(_RANDOM.fullmatch(use["name"]) for use in _native.summarize_model(model)["operators"])


def _rounds_coarsely(model: Path, constants: Mapping[str, NDArray[Any]]) -> bool:
    summary = _native.summarize_model(model)
    return (
        any(_ROUNDING.fullmatch(use["name"]) for use in summary["operators"])
        or any("float16" in info["type"] for info in summary["inputs"])
        or any(value.dtype in _HALVES for value in constants.values())
    )


def _trials(
    model: Path, cases: Sequence[Case], constants: Mapping[str, Any], step: float, reference: str
) -> Iterator[tuple[_Outputs, _Outputs]]:
    """Each gives the outputs as they are, and after a nudge."""
    runtime = Runtime.named(reference)

    def outputs(given: Mapping[str, Any], feeds: list[Feed]) -> _Outputs:
        # Without rewrites, so that a faulty one cannot excuse itself.
        session = runtime.session(model, 0, optimize=False, initializers=given)
        return [session.run(list(case.expected), feed) for case, feed in zip(cases, feeds, strict=True)]

    def nudged(values: Mapping[str, Any], trial: int) -> dict[str, Any]:
        # Every other trial goes the opposite way, so that one of the two crosses any tie.
        generator, direction = np.random.default_rng(trial // 2), (-1) ** trial
        return {name: _nudged(value, step, direction, generator) for name, value in values.items()}

    unmoved = None
    for trial in range(_MOST_TRIALS):
        try:
            unmoved = unmoved or outputs({}, [case.feed for case in cases])
            moved = outputs(nudged(constants, trial), [nudged(case.feed, trial) for case in cases])
        except Exception:  # noqa: BLE001  A nudge has spoilt a shape, or the model needs its program's options.
            continue
        yield unmoved, moved


def _nudged(value: Any, step: float, direction: int, generator: np.random.Generator) -> Any:
    """Each float moved by about that share of itself, and each half by about its last bit."""
    if not isinstance(value, np.ndarray) or value.dtype not in _FLOATS:
        return value
    factors = 1 + direction * _HALVES.get(value.dtype, step) * generator.standard_normal(value.shape)
    exact: NDArray[np.float64] = value.astype(np.float64)
    with np.errstate(all="ignore"):
        moved = np.asarray(exact * factors).astype(value.dtype)
        # Round numbers are exponents, masks, indices and ratios of sizes, which no rounding touches.
        return np.where((exact * 16 % 1 == 0) | ~np.isfinite(moved), value, moved)
