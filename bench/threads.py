"""Compares Sardonyx with ONNX Runtime as a server sees them, and prints a Markdown table.

Both runtimes have their default options, and each measurement is made in fresh processes.
"""

import argparse
import itertools
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import zoo
from results import Machine
from sardonyx._cli import arguments, terminal, units
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX, Runtime

CALLS_A_SECOND = 10
#: The runtimes take turns, so that a slow spell of the machine falls on both.
ROUNDS = 2


class Service(NamedTuple):
    model: Path
    feed: zoo.Feed

    def start(self, runtime: str) -> Callable[[], object]:
        run = Runtime.named(runtime).load(self.model, threads=0)
        for _ in range(3):
            run(self.feed)
        return lambda: run(self.feed)


def cpu_seconds_a_call(runtime: str, service: Service, seconds: float) -> float:
    call = service.start(runtime)
    time.sleep(0.2)  # The spinning after the warm-up is no part of these calls.
    calls = max(round(seconds * CALLS_A_SECOND), 1)
    began, cpu_before = time.monotonic(), time.process_time()
    for done in range(1, calls + 1):
        call()
        time.sleep(max(began + done / CALLS_A_SECOND - time.monotonic(), 0))
    return (time.process_time() - cpu_before) / calls


def latencies_side_by_side(runtime: str, services: list[Service], seconds: float) -> list[list[float]]:
    """Each model is called without pause from a thread of its own."""
    calls = [service.start(runtime) for service in services]
    end = time.monotonic() + seconds

    def serve(call: Callable[[], object]) -> list[float]:
        moments = [time.monotonic()]
        while moments[-1] < end or len(moments) == 1:
            call()
            moments.append(time.monotonic())
        return [after - before for before, after in itertools.pairwise(moments)]

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(serve, calls))


def measure(runtime: str, services: list[Service], seconds: float) -> tuple[list[float], list[list[float]]]:
    idle = [cpu_seconds_a_call(runtime, service, seconds / 4) for service in services]
    return idle, latencies_side_by_side(runtime, services, seconds)


def table(workloads: list[zoo.Workload], seconds: float) -> Iterator[str]:
    services = [Service(workload.model(), workload.feeds()[0]) for workload in workloads]
    rounds: dict[str, list[tuple[list[float], list[list[float]]]]] = {SARDONYX: [], ONNXRUNTIME: []}
    for runtime in [*rounds] * ROUNDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rounds[runtime].append(fresh.submit(measure, runtime, services, seconds / ROUNDS).result())

    def row(measure: str, workload: zoo.Workload, figures: list[float]) -> str:
        ours, theirs = figures
        cells = [
            measure,
            workload.title,
            units.duration(ours),
            units.duration(theirs),
            f"{theirs / ours:.2f}x",
        ]
        return f"| {' | '.join(cells)} |"

    yield f"| Measure | Model | Sardonyx | ONNX Runtime {Runtime.named(ONNXRUNTIME).version} | Ratio |"
    yield "|---|---|--:|--:|--:|"
    for i, workload in enumerate(workloads):
        means = [float(np.mean([idle[i] for idle, _ in each])) for each in rounds.values()]
        yield row(f"CPU time a call, at {CALLS_A_SECOND} calls a second", workload, means)
    for i, workload in enumerate(workloads):
        latencies = [np.concatenate([busy[i] for _, busy in each]) for each in rounds.values()]
        counts = " and ".join(str(len(each)) for each in latencies)
        yield row("Median latency beside the other model", workload, [float(np.median(x)) for x in latencies])
        yield row(f"p99 of those {counts} calls", workload, [float(np.quantile(x, 0.99)) for x in latencies])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads",
        nargs=2,
        choices=list(zoo.WORKLOADS),
        default=["minilm-128", "resnet50"],
        metavar="NAME",
        help="two names from `python -m zoo --list` (default: %(default)s)",
    )
    parser.add_argument(
        "--seconds", type=float, default=14, help="side by side, for each runtime (default: 14)"
    )
    options = parser.parse_args()
    arguments.require_positive(options.seconds, "--seconds")
    arguments.require_package(ONNXRUNTIME, "This comparison")
    os.environ.pop("ORT_INTRA_OP_NUM_THREADS", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's own threads would spin beside the runtime's.
    print(*table([zoo.WORKLOADS[name] for name in options.workloads], options.seconds), sep="\n")
    machine = Machine.describe()
    print(f"\n{machine.processor}, {machine.logical_cores} logical cores, {machine.instruction_set}.")
    return 0


if __name__ == "__main__":
    sys.exit(terminal.report_failure(main))
