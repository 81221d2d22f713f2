"""Runs each case on both runtimes in one process, in alternating turns."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from operators.case import Case
from operators.cases import FAMILIES
from sardonyx._measure.agreement import difference
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX, Feed, Runtime

DEFAULT_SECONDS = 0.05
_TURNS = 5
#: Idle workers spin for this long, which bridges the calls of a turn. Each turn waits out the last one's.
_SPIN_SECONDS = 0.0005


@dataclass(frozen=True)
class Timing:
    family: str
    case: str
    threads: int
    #: The median call.
    seconds: float | None = None
    peer_seconds: float | None = None
    #: Sardonyx's time over ONNX Runtime's, turn by turn: above 1, Sardonyx is slower.
    slowdown: float | None = None
    #: Why there are no figures: a runtime failed, or the results differ.
    problem: str | None = None


def select(patterns: Sequence[str] = ()) -> list[tuple[str, Case]]:
    """The families and cases in whose "family: name" one of the regular expressions is found, or all."""
    return [
        (family, case)
        for family, cases in FAMILIES.items()
        for case in cases()
        if not patterns or any(re.search(pattern, f"{family}: {case}") for pattern in patterns)
    ]


def sweep(
    thread_counts: Iterable[int] = (1, 2),
    patterns: Sequence[str] = (),
    *,
    seconds: float = DEFAULT_SECONDS,
    report: Callable[[float], object] = lambda _share_done: None,
) -> list[Timing]:
    """Times each selected case for about `seconds` at each thread count."""
    selected = select(patterns)
    work = [(family, case, threads) for threads in thread_counts for family, case in selected]
    timings = []
    for family, case, threads in work:
        timings.append(measure(family, case, threads, seconds))
        report(len(timings) / len(work))
    return timings


def measure(family: str, case: Case, threads: int, seconds: float) -> Timing:
    model, feed = case.build()
    sessions, outputs = [], []
    for runtime in (SARDONYX, ONNXRUNTIME):
        try:
            sessions.append(_load(runtime, model, threads))
            outputs.append(sessions[-1].run(None, feed))
        except Exception as error:  # noqa: BLE001
            return Timing(family, str(case), threads, problem=f"{runtime} failed: {str(error)[:300]}")
    if (apart := _difference(*outputs)) > case.tolerance:
        return Timing(family, str(case), threads, problem=f"the results differ by {apart:.1e}")
    del outputs

    turns = [
        [_take_turn(each, feed, threads, seconds / _TURNS / 2) for each in sessions] for _ in range(_TURNS)
    ]
    ours, theirs = (statistics.median(times) for times in zip(*turns, strict=True))
    return Timing(family, str(case), threads, ours, theirs, statistics.median(a / b for a, b in turns))


def _load(runtime: str, model: bytes, threads: int) -> Any:
    module = Runtime.named(runtime).module
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.spin_duration_us", str(round(_SPIN_SECONDS * 1e6)))
    return module.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _difference(ours: list[Any], theirs: list[Any]) -> float:
    def are_identical(a: Any, b: Any) -> bool:
        return isinstance(a, np.ndarray) and a.dtype == getattr(b, "dtype", None) and np.array_equal(a, b)

    return max(0.0 if are_identical(a, b) else difference(a, b) for a, b in zip(ours, theirs, strict=True))


def _take_turn(session: Any, feed: Feed, threads: int, seconds: float) -> float:
    """The time of the median call. Of two it takes the shorter, since the first finds the caches cold."""
    if threads > 1:
        time.sleep(3 * _SPIN_SECONDS)
    calls: list[float] = []
    end = time.perf_counter() + seconds
    while len(calls) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(None, feed)
        calls.append(time.perf_counter() - start)
    return statistics.median_low(calls)
