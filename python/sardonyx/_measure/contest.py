"""Measures several runtimes on one model, in turns, so that the machine's moods touch them all alike."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from sardonyx._measure.agreement import difference
from sardonyx._measure.isolation import IsolatedSubject, SubjectError
from sardonyx._measure.load import SHORTEST_JUDGED_SECONDS
from sardonyx._measure.runtimes import SARDONYX, Config, Feed
from sardonyx._measure.subject import Round, Start

_LONGEST_ROUND_SECONDS = 0.1

#: For each feed.
Outputs: TypeAlias = list[list[Any]]


@dataclass(frozen=True)
class Measurement:
    version: str
    #: The median call; with several feeds, the mean of their medians.
    seconds: float
    #: What `seconds` would be at the pace of each round.
    round_seconds: list[float]
    p95_seconds: float
    calls: int
    cores_busy: float
    cpu_seconds: float
    startup_seconds: float
    peak_bytes: int | None
    #: How far Sardonyx's outputs are from this peer's, as a share of the largest.
    difference: float | None
    p99_seconds: float = 0.0
    #: Of all callers together.
    calls_per_second: float = 0.0
    #: The cores that other processes kept busy meanwhile. 0 if the time was too short to tell.
    foreign_cores: float = 0.0


@dataclass
class Contest:
    threads: int
    results: dict[str, Measurement] = field(default_factory=dict)
    #: Why a runtime has no result.
    errors: dict[str, str] = field(default_factory=dict)

    def ratio(self, peer: str, figure: str = "seconds") -> float | None:
        """A peer's figure over Sardonyx's: above 1, Sardonyx leads.

        Latencies are compared round by round, since a shared machine changes its speed within seconds.
        """
        if figure == "seconds" and {peer, SARDONYX} <= self.results.keys():
            pairs = zip(self.results[peer].round_seconds, self.results[SARDONYX].round_seconds, strict=True)
            return statistics.median(theirs / ours for theirs, ours in pairs)
        theirs, ours = (getattr(self.results.get(name), figure, None) for name in (peer, SARDONYX))
        return theirs / ours if theirs and ours else None


@dataclass
class _Entrant:
    subject: IsolatedSubject
    starts: list[Start] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    difference: float | None = None

    def wants_round(self, seconds: float, fewest_rounds: int, feed_count: int) -> bool:
        return (
            len(self.rounds) < fewest_rounds
            or sum(timed.wall_seconds for timed in self.rounds) < seconds
            or sum(len(timed.calls) for timed in self.rounds) < feed_count
        )

    def measurement(self) -> Measurement:
        by_feed = defaultdict(list)
        for timed in self.rounds:
            for feed, seconds in timed.calls:
                by_feed[feed].append(seconds)
        usual = {feed: statistics.median(times) for feed, times in by_feed.items()}
        typical = statistics.fmean(usual.values())
        paces = [
            statistics.median(taken / usual[feed] for feed, taken in timed.calls) for timed in self.rounds
        ]
        calls = sorted(seconds for times in by_feed.values() for seconds in times)
        cpu_seconds = sum(timed.cpu_seconds for timed in self.rounds)
        wall_seconds = sum(timed.wall_seconds for timed in self.rounds)
        foreign_seconds = max(sum(timed.foreign_seconds for timed in self.rounds), 0)
        peaks = [start.peak_bytes for start in self.starts if start.peak_bytes is not None]
        return Measurement(
            version=self.starts[0].version,
            seconds=typical,
            round_seconds=[typical * pace for pace in paces],
            p95_seconds=calls[len(calls) * 95 // 100],
            calls=len(calls),
            cores_busy=cpu_seconds / wall_seconds,
            cpu_seconds=cpu_seconds / len(calls),
            startup_seconds=statistics.median(start.seconds for start in self.starts),
            peak_bytes=statistics.median_low(peaks) if peaks else None,
            difference=self.difference,
            p99_seconds=calls[len(calls) * 99 // 100],
            calls_per_second=len(calls) / wall_seconds,
            foreign_cores=foreign_seconds / wall_seconds if wall_seconds >= SHORTEST_JUDGED_SECONDS else 0.0,
        )


def hold_contest(
    model: Path,
    feeds: Sequence[Feed],
    *,
    peers: Sequence[str],
    threads: int,
    seconds: float,
    callers: int = 1,
    fewest_rounds: int = 3,
    starts: int = 1,
    config: Config | None = None,
    compared: Callable[[Feed, list[Any]], list[Any]] = lambda _feed, outputs: outputs,
    report: Callable[[float], object] = lambda _share_done: None,
    on_outputs: Callable[[str, Outputs, Outputs], object] = lambda _peer, _ours, _theirs: None,
    subject_of: Callable[[str, Path, list[Feed], int, Config | None], IsolatedSubject] = IsolatedSubject,
) -> Contest:
    """Times each runtime for about `seconds`, after starting it in `starts` fresh processes.

    Only Sardonyx gets `config`. Where that changes a part of the outputs, `compared` picks the rest.
    """
    contest = Contest(threads)
    entrants: dict[str, _Entrant] = {}

    @contextlib.contextmanager
    def dropping_on_failure(name: str) -> Iterator[None]:
        try:
            yield
        except SubjectError as error:
            contest.errors[name] = str(error)
            entrants.pop(name).subject.close()

    _read_through(model)
    with contextlib.ExitStack() as cleanup:
        for name in (SARDONYX, *peers):
            earlier: list[Start] = []
            with dropping_on_failure(name):
                for _ in range(starts):
                    if name in entrants:
                        entrants[name].subject.close()
                    entries = config if name == SARDONYX else None
                    subject = subject_of(name, model, list(feeds), threads, entries)
                    entrants[name] = _Entrant(subject, earlier)
                    cleanup.callback(subject.close)
                    earlier.append(subject.start())

        outputs = {}
        for name, entrant in list(entrants.items()) if peers else ():
            with dropping_on_failure(name):
                outputs[name] = list(map(compared, feeds, entrant.subject.outputs()))
                if name != SARDONYX and SARDONYX in outputs:
                    entrant.difference = difference(outputs[SARDONYX], outputs[name])
                    on_outputs(name, outputs[SARDONYX], outputs[name])

        round_seconds = seconds / fewest_rounds
        # Several callers get long rounds, since fewer are left as each one ends.
        if callers == 1:
            round_seconds = min(round_seconds, _LONGEST_ROUND_SECONDS)
        rounds = 0
        # Without Sardonyx there is nothing to compare with.
        while SARDONYX in entrants and any(
            each.wants_round(seconds, fewest_rounds, len(feeds)) for each in entrants.values()
        ):
            for name, entrant in list(entrants.items()):
                with dropping_on_failure(name):
                    entrant.rounds.append(entrant.subject.time_round(round_seconds, callers))
            rounds += 1
            report(min(rounds * round_seconds / seconds, rounds / fewest_rounds, 1.0))

    if SARDONYX in entrants:
        contest.results = {name: entrant.measurement() for name, entrant in entrants.items()}
    return contest


def _read_through(model: Path) -> None:
    """Brings the file into the page cache, or the first runtime to start would pay for all."""
    with model.open("rb") as file:
        while file.read(1 << 22):
            pass


def find_knee(contests: Sequence[Contest]) -> int:
    """The fewest threads that come within 15% of Sardonyx's best latency."""
    seconds = {contest.threads: contest.results[SARDONYX].seconds for contest in contests}
    return min(threads for threads, taken in seconds.items() if taken <= 1.15 * min(seconds.values()))
