"""Puts two runs' records of each model side by side, and says what they show."""

import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from sardonyx._compare.journal import ModelRecord
from sardonyx._compare.replay import Finding


class Verdict(enum.Enum):
    AGREES = "agrees"
    RANDOM = "random"
    NOT_CALLED = "not called"
    FAILS_ON_BOTH = "fails on both"
    ONLY_ON_SARDONYX = "only on Sardonyx"
    NOT_COMPARED = "not compared"
    DIFFERS = "differs"
    FAILS = "fails"
    NOT_REACHED = "not reached"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.DIFFERS, Verdict.FAILS, Verdict.NOT_REACHED)


@dataclass
class Pair:
    """A model in the run on ONNX Runtime and in the run on Sardonyx; at least one has it."""

    theirs: ModelRecord | None
    ours: ModelRecord | None = None
    finding: Finding | None = None

    @property
    def model(self) -> ModelRecord:
        record = self.theirs or self.ours
        assert record is not None
        return record

    def verdict(self, *, sardonyx_crashed: bool) -> tuple[Verdict, str | None]:
        """With the reason, where there is more to say."""
        theirs, ours, finding = self.theirs, self.ours, self.finding
        if ours is None:
            return Verdict.NOT_REACHED, "The run on Sardonyx did not load it."
        if failure := self._own_failure(ours, sardonyx_crashed):
            return Verdict.FAILS, failure
        if theirs is None:
            return Verdict.ONLY_ON_SARDONYX, None
        if finding is None:
            error = ours.loads.first_error or ours.calls.first_error
            if error:
                return Verdict.FAILS_ON_BOTH, error
            return (Verdict.ONLY_ON_SARDONYX if ours.calls.count else Verdict.NOT_CALLED), None
        if finding.is_random:
            return Verdict.RANDOM, "It draws random numbers, so its outputs differ by nature."
        if finding.doubt:
            return Verdict.NOT_COMPARED, finding.doubt
        if finding.worst and finding.worst.diverges:
            return (
                Verdict.DIFFERS,
                f"Output '{finding.output}' is beyond the bound of {finding.worst.allowed:.2g}.",
            )
        if not ours.calls.count:
            return Verdict.NOT_REACHED, "The run on Sardonyx loaded it, but did not call it."
        return Verdict.AGREES, None

    def _own_failure(self, ours: ModelRecord, crashed: bool) -> str | None:
        """A failure that ONNX Runtime does not share. Programs try what may fail, such as a GPU."""
        for side, noun in (("loads", "load"), ("calls", "call")):
            activity, theirs = getattr(ours, side), getattr(self.theirs, side, None)
            if activity.failed > (theirs.failed if theirs else 0):
                return activity.first_error or f"A {noun} failed."
            if crashed and activity.unfinished:
                return f"The program ended during a {noun}."
        return self.finding.error if self.finding else None


#: From the surest sign that two records are of one model. A program may make its model anew in each run.
_LIKENESSES: tuple[Callable[[ModelRecord], Hashable], ...] = (
    lambda record: (record.content_hash, record.path),
    lambda record: record.content_hash,
    lambda record: (record.path, record.size),
    lambda record: record.path or record.folder,
    lambda record: record.size,
)


def pair_up(theirs: Sequence[ModelRecord], ours: Sequence[ModelRecord]) -> list[Pair]:
    pairs, unpaired = [Pair(record) for record in theirs], list(ours)
    for likeness in _LIKENESSES:
        for pair in pairs:
            if pair.ours is None:
                pair.ours = next((each for each in unpaired if likeness(each) == likeness(pair.model)), None)
                if pair.ours is not None:
                    unpaired.remove(pair.ours)
    return [*pairs, *(Pair(None, record) for record in unpaired)]
