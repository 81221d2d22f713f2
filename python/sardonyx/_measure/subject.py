"""One runtime running one model, as seen from inside the process that measures it."""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sardonyx._measure.load import LoadMeter
from sardonyx._measure.runtimes import Config, Feed, Runtime
from sardonyx._system import usage


@dataclass(frozen=True)
class Start:
    version: str
    #: Creation, plus what the first run takes beyond a steady one.
    seconds: float
    #: Above the interpreter with the runtime imported. None where the system does not tell.
    peak_bytes: int | None


@dataclass(frozen=True)
class Round:
    #: The index of the feed, and the seconds taken, for each call.
    calls: list[tuple[int, float]]
    wall_seconds: float
    cpu_seconds: float
    #: The CPU time of other processes meanwhile.
    foreign_seconds: float = 0.0


class Subject:
    def __init__(
        self, runtime: str, model: Path, feeds: list[Feed], threads: int, config: Config | None = None
    ) -> None:
        self._runtime = Runtime.named(runtime)
        self._model = model
        self._feeds = feeds
        self._threads = threads
        self._config = config
        self._call_numbers = itertools.count()

    def start(self) -> Start:
        memory = PeakMemory()
        began = time.perf_counter()
        self._run = self._runtime.load(self._model, self._threads, config=self._config)
        creation = time.perf_counter() - began
        first = self._time_call(0)

        steady = [self._time_call(0)]
        while len(steady) < 9 and sum(steady) < 0.1:
            steady.append(self._time_call(0))
        for feed in self._feeds[1:]:
            self._run(feed)
        peak = memory.read()
        wait_until_quiet()
        return Start(
            self._runtime.version,
            creation + max(first - statistics.median(steady), 0.0),
            peak,
        )

    def outputs(self) -> list[list[Any]]:
        outputs = [self._run(feed) for feed in self._feeds]
        wait_until_quiet()
        return outputs

    def time_round(self, seconds: float, callers: int) -> Round:
        """Each caller makes at least one call. The feeds go on from where the last round stopped."""
        meter, cpu_began, began = LoadMeter(), time.process_time(), time.perf_counter()
        with ThreadPoolExecutor(callers) as threads:
            others = [threads.submit(self._call_until, began + seconds) for _ in range(callers - 1)]
            calls = self._call_until(began + seconds) + [call for other in others for call in other.result()]
        wall_seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
        timed = Round(calls, wall_seconds, cpu_seconds, meter.foreign_seconds(cpu_seconds))
        wait_until_quiet()
        return timed

    def _call_until(self, end: float) -> list[tuple[int, float]]:
        calls: list[tuple[int, float]] = []
        while not calls or time.perf_counter() < end:
            index = next(self._call_numbers) % len(self._feeds)
            calls.append((index, self._time_call(index)))
        return calls

    def _time_call(self, index: int) -> float:
        run, feed, clock = self._run, self._feeds[index], time.perf_counter
        began = clock()
        run(feed)
        return clock() - began


class PeakMemory:
    """The peak resident size from now on, above the present one."""

    def __init__(self) -> None:
        usage.reset_peak()
        self._before = usage.resident_bytes()

    def read(self) -> int | None:
        peak = usage.peak_resident_bytes()
        return None if peak is None or self._before is None else peak - self._before


def wait_until_quiet() -> None:
    """Waits out workers that spin after a run, which would slow whichever runtime is timed next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(usage.TICK_SECONDS)
        if time.process_time() - before < usage.TICK_SECONDS / 10:
            return
