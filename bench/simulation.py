"""Predicts how long a run takes on many cores, from its tasks as one thread ran them in turn.

The model follows src/base/thread_pool.cc. It knows nothing of the memory's bandwidth, of data that moves
between cores' caches, or of clocks that slow down as more cores work.
"""

import bisect
import heapq
import json
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import sardonyx
from sardonyx import _native
from zoo import Feed

BETWEEN_STEPS = "(the call itself)"


@dataclass(frozen=True)
class Costs:
    """In microseconds, as are all times here."""

    #: From opening a job until a spinning worker starts on it; and from the last task until the caller knows.
    hand_over: float = 0.5
    #: Workers join a job, and leave it, one after another.
    turn: float = 0.05
    #: From the system call until a sleeping worker runs. Each wakes two more.
    wake_up: float = 50.0
    #: What waking workers costs the caller.
    system_call: float = 5.0
    #: How long an idle worker stays awake.
    spin: float = 500.0

    def __str__(self) -> str:
        return (
            f"{self.hand_over} us to start a job and again for its barrier, {self.turn} us for each worker's "
            f"turn at either, and for workers idle for {self.spin:.0f} us, {self.system_call:.0f} us of the "
            f"caller's and {self.wake_up:.0f} us for each doubling of those awake"
        )


@dataclass
class Step:
    name: str
    #: Outside its jobs.
    serial: float
    #: The time of each task of each parallel job.
    jobs: list[list[float]] = field(default_factory=list)

    @property
    def work(self) -> float:
        return self.serial + sum(map(sum, self.jobs))


class Pool:
    """A caller, which is thread 0, and its workers."""

    def __init__(self, threads: int, costs: Costs) -> None:
        self.now = 0.0
        self._costs = costs
        self._idle_since = [-np.inf] * threads

    def run(self, step: Step) -> float:
        began = self.now
        self.now += step.serial
        for tasks in step.jobs:
            self._run_job(tasks)
        return self.now - began

    def _run_job(self, tasks: Sequence[float]) -> None:
        costs, width = self._costs, min(len(tasks), len(self._idle_since))
        edges = [-(-len(tasks) * thread // width) for thread in range(width + 1)]
        shares = [deque(tasks[edges[thread] : edges[thread + 1]]) for thread in range(width)]
        free, sleepers = [], 0
        for thread in range(1, width):
            # A worker that an earlier job woke may still be on its way.
            arrival = max(self.now + costs.hand_over + thread * costs.turn, self._idle_since[thread])
            if self.now - self._idle_since[thread] > costs.spin:
                sleepers += 1
                arrival += costs.wake_up * ((sleepers + 1).bit_length() - 1)
            self._idle_since[thread] = arrival
            free.append((arrival, thread))
        self.now += costs.system_call if sleepers else 0
        free.append((self.now, 0))
        heapq.heapify(free)

        ends = {0: self.now}
        for _ in tasks:
            start, thread = heapq.heappop(free)
            share = next(share for offset in range(width) if (share := shares[(thread + offset) % width]))
            ends[thread] = self._idle_since[thread] = start + share.popleft()
            heapq.heappush(free, (ends[thread], thread))
        all_left = 0.0
        for end in sorted(end for thread, end in ends.items() if thread != 0):
            all_left = max(all_left, end) + costs.turn
        self.now = max(ends[0], all_left) + (costs.hand_over if width > 1 else 0)


def predict(steps: Sequence[Step], threads: int, costs: Costs) -> list[float]:
    """The time of each step, in a run that follows another at once."""
    pool = Pool(threads, costs)
    for step in steps:
        pool.run(step)
    return [pool.run(step) for step in steps]


class Recorder:
    """A session that splits its work for `threads`, and does it on one."""

    def __init__(self, model: Path, feed: Feed, threads: int) -> None:
        self._folder = tempfile.TemporaryDirectory()
        options = sardonyx.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_profiling = True
        options.profile_file_prefix = f"{self._folder.name}/trace"
        self._session = sardonyx.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._feed = feed
        self._calls: list[float] = []
        self._jobs: list[list[float]] = []

    def record_run(self) -> None:
        def call() -> None:
            began = time.perf_counter()
            self._session.run(None, self._feed)
            self._calls.append((time.perf_counter() - began) * 1e6)

        self._jobs += _native.record_jobs(call)

    def steps(self) -> list[Step]:
        """Each time is the least of all runs, since noise can only add to it. This ends the recording."""
        with self._folder:
            events = json.loads(Path(self._session.end_profiling()).read_text(encoding="utf-8"))
        runs: list[list[Step]] = []
        nodes: list[dict[str, Any]] = []
        for event in events:
            if event["cat"] == "Node":
                # A node that holds a graph ends after the nodes inside, which stand for it.
                if not nodes or nodes[-1]["ts"] < event["ts"]:
                    nodes.append(event)
            elif event["name"] == "model_run":
                origin = event["args"]["steady_clock_us"] - event["ts"]
                call = Step(BETWEEN_STEPS, max(self._calls[len(runs)] - event["dur"], 0))
                runs.append([call, *(self._step(node, origin) for node in nodes)])
                nodes = []
        return _fastest_of(runs)

    def _step(self, node: dict[str, Any], origin: float) -> Step:
        first, end = (
            bisect.bisect(self._jobs, origin + moment, key=lambda moments: moments[0])
            for moment in (node["ts"], node["ts"] + node["dur"])
        )
        jobs = [np.diff(moments).tolist() for moments in self._jobs[first:end]]
        shapes = (shape for operand in node["args"]["input_type_shape"][:2] for shape in operand.values())
        name = " ".join([node["args"]["op_name"], *("x".join(map(str, shape)) for shape in shapes)])
        return Step(name, max(node["dur"] - sum(map(sum, jobs)), 0), jobs)


def _fastest_of(runs: list[list[Step]]) -> list[Step]:
    def outline(run: list[Step]) -> list[tuple[str, list[int]]]:
        return [(step.name, [len(job) for job in step.jobs]) for step in run]

    # A model that draws random numbers may change its shapes from run to run.
    alike = [run for run in runs if outline(run) == outline(runs[-1])]
    return [
        Step(
            steps[0].name,
            min(step.serial for step in steps),
            [np.min(jobs, axis=0).tolist() for jobs in zip(*(step.jobs for step in steps), strict=True)],
        )
        for steps in zip(*alike, strict=True)
    ]
