"""Predicts each workload's speed-up on more cores than this machine has, and prints a Markdown table.

The work is split as for N threads, timed task by task on one, and scheduled on N simulated cores. Where the
machine has N cores, the measured speed-up stands beside the predicted one.
"""

import argparse
import functools
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import zoo
from results import Machine
from sardonyx import _native
from sardonyx._cli import arguments, terminal, units
from sardonyx._measure.runtimes import SARDONYX, Runtime
from simulation import Costs, Recorder, Step, predict

COSTS = Costs()
FEWEST_RUNS = 4
MOST_RUNS = 30


@dataclass
class Scaling:
    #: By thread count, from 1 on.
    steps: dict[int, list[Step]]
    measured: dict[int, float]

    @functools.cached_property
    def times(self) -> dict[int, list[float]]:
        return {threads: predict(steps, threads, COSTS) for threads, steps in self.steps.items()}

    def speed_up(self, threads: int) -> float:
        return sum(self.times[1]) / sum(self.times[threads])

    def limits(self, threads: int, count: int) -> Iterator[str]:
        """The kinds of step that lose the most time against perfect scaling."""
        alone: dict[str, float] = defaultdict(float)
        for step in self.steps[1]:
            alone[step.name] += step.work
        taken: dict[str, float] = defaultdict(float)
        for step, predicted in zip(self.steps[threads], self.times[threads], strict=True):
            taken[step.name] += predicted
        for name in sorted(taken, key=lambda name: alone[name] / threads - taken[name])[:count]:
            steps = [step for step in self.steps[threads] if step.name == name]
            tasks = [len(job) for job in steps[0].jobs]
            jobs = f"tasks {tasks}" if len(tasks) <= 4 else f"{len(tasks)} jobs of up to {max(tasks)} tasks"
            serial = sum(step.serial for step in steps) / taken[name]
            yield (
                f"{taken[name] / sum(taken.values()):4.0%} of the run, at {alone[name] / taken[name]:4.1f}x: "
                f"{len(steps)} x {name}; {jobs}, {serial:.0%} serial"
            )


def study(workload: zoo.Workload, counts: list[int], seconds: float) -> Scaling:
    """The thread counts take turns, so that a slow spell of the machine falls on all."""
    model, feed = workload.model(), workload.feeds()[0]
    recorders = {threads: Recorder(model, feed, threads) for threads in (1, *counts)}
    real = [threads for threads in recorders if threads <= _native.default_thread_count()]
    runs = {threads: Runtime.named(SARDONYX).load(model, threads) for threads in real}
    taken: dict[int, list[float]] = defaultdict(list)
    deadline = time.monotonic() + seconds
    while len(taken[1]) < FEWEST_RUNS or (time.monotonic() < deadline and len(taken[1]) < MOST_RUNS):
        for recorder in recorders.values():
            recorder.record_run()
        for threads, run in runs.items():
            # The first call wakes the workers, as the one before does in the prediction.
            if len(taken[1]) == 0 or taken[1][-1] < 0.02:
                run(feed)
            began = time.perf_counter()
            run(feed)
            taken[threads].append(time.perf_counter() - began)
    return Scaling(
        {threads: recorder.steps() for threads, recorder in recorders.items()},
        {threads: min(taken[1]) / min(taken[threads]) for threads in real},
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="from `python -m zoo --list` (default: all)")
    parser.add_argument("--threads", default="2,4,8,16,64", metavar="N,N", help="(default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=3, help="for each workload (default: 3)")
    parser.add_argument(
        "--limits", type=int, default=3, help="steps to name at 16 threads or more (default: 3)"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in zoo.WORKLOADS]:
        parser.error(f"no workload {', '.join(unknown)}; `python -m zoo --list` names them")
    counts = sorted(set(arguments.thread_counts(options.threads)) - {1})

    print(f"| Model | One thread | {' | '.join(map(str, counts))} |\n|---|--:|{'--:|' * len(counts)}")
    notes = []
    for name in options.workloads or zoo.WORKLOADS:
        scaling = study(zoo.WORKLOADS[name], counts, options.seconds)
        cells = [zoo.WORKLOADS[name].title, units.duration(sum(scaling.times[1]) * 1e-6)]
        for threads in counts:
            measured = f" (measured {scaling.measured[threads]:.2f}x)" if threads in scaling.measured else ""
            cells.append(f"{scaling.speed_up(threads):.2f}x{measured}")
            if threads >= 16 and options.limits > 0:
                notes += [f"\n{name} on {threads} threads:", *scaling.limits(threads, options.limits)]
        print(f"| {' | '.join(cells)} |", flush=True)
    machine = Machine.describe()
    print(f"\nPredicted on {machine.processor}, {machine.instruction_set}, with {COSTS}.", *notes, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(terminal.report_failure(main))
