"""Finds how far Sardonyx's outputs are from ONNX Runtime's, on the inputs that a program gave to the latter.

Where the second run made the same call, its own outputs count, with all the options that the program set. Any
other call is made again here: a program may draw random inputs, or feed its outputs back.
"""

import functools
import hashlib
import heapq
import multiprocessing
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import sardonyx
from sardonyx._compare.journal import ModelRecord
from sardonyx._compare.samples import Sample, read_values, samples_in
from sardonyx._external_data import external_data_files
from sardonyx._measure.judgement import Case, Comparison, Standard, distance, draws_random_numbers, judge

_SECONDS_FOR_A_MODEL = 10
#: For each output. The worst call may be a near tie, which must not hide a fault in the others.
_MOST_JUDGED_CALLS = 4


@dataclass(frozen=True)
class Job:
    theirs: ModelRecord
    ours: ModelRecord | None
    #: When the first run ended, in nanoseconds since the epoch.
    recorded_by: int
    standard: Standard


@dataclass(frozen=True)
class Finding:
    compared_calls: int = 0
    #: The output that is furthest off.
    output: str | None = None
    worst: Comparison | None = None
    is_random: bool = False
    #: Why no call could be compared, or why a difference proves nothing.
    doubt: str | None = None
    #: How Sardonyx failed on a call that ONNX Runtime had served.
    error: str | None = None


def examine_all(
    jobs: Sequence[Job], variables: Mapping[str, str], report: Callable[[float], object]
) -> list[Finding]:
    """Works in another process, with these variables set, since a model may crash it."""
    context = multiprocessing.get_context("spawn")
    findings: list[Finding] = []
    while len(findings) < len(jobs):
        ours, theirs = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(jobs[len(findings) :], variables, theirs), daemon=True)
        with ours:
            with theirs:
                worker.start()
            try:
                while len(findings) < len(jobs):
                    findings.append(ours.recv())
                    report(len(findings) / len(jobs))
            except EOFError:
                findings.append(Finding(error="It crashed the process that made its calls again."))
            finally:
                worker.kill()
                worker.join()
    return findings


def _work(jobs: Sequence[Job], variables: Mapping[str, str], results: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process.
    os.environ.update(variables)
    sardonyx.set_default_logger_severity(4)  # The second run has given its warnings.
    for job in jobs:
        try:
            finding = _Examination(job).finding()
        except (OSError, MemoryError, sardonyx.Error) as error:
            finding = Finding(doubt=str(error) or type(error).__name__)
        results.send(finding)


class _Examination:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._model, self._doubt = _find_model(job)
        self._compared = 0
        #: For each output, the calls in which it was furthest off.
        self._worst: dict[str, list[tuple[float, Case]]] = {}

    def finding(self) -> Finding:
        samples = samples_in(self._job.theirs.folder)
        if not samples:
            return Finding(doubt="Its values are too large to record, or of a kind that cannot be.")
        unmatched = self._compare_equal_calls(samples)
        error = self._replay(unmatched) if unmatched and not self._doubt else None
        if not self._worst:
            return Finding(doubt=f"The second run made other calls. {self._doubt}", error=error)

        cases = list({id(case): case for calls in self._worst.values() for _, case in calls}.values())
        judged = judge(None if self._doubt else self._model, cases, self._job.standard)
        output, worst = max(
            (each for comparisons in judged for each in comparisons.items()),
            key=lambda each: (each[1].diverges, each[1].difference),
        )
        return Finding(
            compared_calls=self._compared,
            output=output,
            worst=worst,
            is_random=worst.diverges and self._model is not None and draws_random_numbers(self._model),
            doubt=self._doubt if worst.diverges else None,
            error=error,
        )

    def _compare_equal_calls(self, samples: list[Sample]) -> list[Sample]:
        """Returns the others."""
        ours, counterparts = self._job.ours, defaultdict(list)
        if ours and ours.content_hash == self._job.theirs.content_hash:
            for sample in samples_in(ours.folder):
                counterparts[_digest(sample.inputs)].append(sample)
        unmatched = []
        for sample in samples:
            equals = counterparts.get(_digest(sample.inputs))
            actual = read_values(equals.pop(0).outputs) if equals else None
            if actual is not None and actual.keys() == (expected := read_values(sample.outputs)).keys():
                self._note(Case(read_values(sample.inputs), actual, expected))
            else:
                unmatched.append(sample)
        return unmatched

    def _replay(self, samples: list[Sample]) -> str | None:
        """Returns the error of a call that fails."""
        assert self._model is not None
        try:
            session = sardonyx.InferenceSession(self._model, label=self._job.theirs.label)
        except sardonyx.Error as error:
            self._model, self._doubt = None, f"The model does not load without the program: {error}"
            return None
        end = time.monotonic() + _SECONDS_FOR_A_MODEL
        # Spread over the whole run, wherever the time runs out: 0, 4, 2, 6, 1, 5, 3, 7.
        for position in sorted(range(len(samples)), key=lambda each: f"{each:032b}"[::-1]):
            feed, expected = read_values(samples[position].inputs), read_values(samples[position].outputs)
            try:
                actual: list[Any] = session.run(list(expected), feed)
            except (sardonyx.Error, ValueError, TypeError) as error:
                return str(error)
            self._note(Case(feed, dict(zip(expected, actual, strict=True)), expected))
            if time.monotonic() > end:
                break
        return None

    def _note(self, case: Case) -> None:
        self._compared += 1
        for name, expected in case.expected.items():
            calls = [*self._worst.get(name, ()), (distance(case.actual[name], expected), case)]
            self._worst[name] = heapq.nlargest(_MOST_JUDGED_CALLS, calls, key=lambda each: each[0])


def _find_model(job: Job) -> tuple[Path | None, str | None]:
    """A file with the model of the first run, and why that run's weights may have been others."""
    record, copy = job.theirs, job.theirs.folder / "model"
    status = record.path.stat() if record.path and record.path.is_file() else None
    is_in_place = status is not None and (status.st_size, status.st_mtime_ns) == (
        record.size,
        record.modified,
    )
    model = record.path if is_in_place else copy if copy.exists() else None
    if model is None:
        return None, "The model is gone, and was too large to keep."
    if record.has_given_weights:
        return model, "The program gives weights from memory, which are not recorded."
    data = [model.parent / location for location in external_data_files(model)]
    if not all(file.exists() and file.stat().st_mtime_ns <= job.recorded_by for file in data):
        return model, "The model's external data has been removed or written again."
    return model, None


def _digest(path: Path) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for piece in iter(functools.partial(file.read, 1 << 20), b""):
            digest.update(piece)
    return digest.digest()
