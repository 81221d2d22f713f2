"""The work that a model does, against what the machine can do."""

from __future__ import annotations

import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sardonyx import InferenceSession, SessionOptions, _native
from sardonyx._measure.runtimes import Feed

# Less data than this may stay in a cache from call to call, where main memory's speed is no limit.
_CACHE_BYTES = 32 << 20


@dataclass(frozen=True)
class Limits:
    flops_per_second: float
    bytes_per_second: float

    @classmethod
    def measure(cls, threads: int) -> Limits:
        return cls(*_native.measure_machine_limits(threads))

    def floor(self, flops: float, streamed_bytes: float) -> tuple[float, str]:
        """The least time that the work can take, and whether "arithmetic" or "memory" sets it."""
        return max(
            (flops / self.flops_per_second, "arithmetic"), (streamed_bytes / self.bytes_per_second, "memory")
        )


@dataclass(frozen=True)
class Profile:
    threads: int
    runs: int
    #: With figures for one run.
    steps: list[_native.StepProfile]
    rewrites: list[_native.RewriteNote]
    parameter_bytes: int

    @property
    def flops(self) -> float:
        return sum(step["flops"] for step in self.steps)

    @property
    def streamed_bytes(self) -> float:
        """What a run must read from main memory: the weights it touches, unless a cache can hold them."""
        touched = min(sum(step["bytes"] for step in self.steps), self.parameter_bytes)
        return touched if touched > _CACHE_BYTES else 0


def profile_model(model: Path, feeds: Sequence[Feed], *, threads: int | None, seconds: float) -> Profile:
    """Goes through the feeds once to warm up, then at least once more and for about `seconds`."""
    with tempfile.TemporaryDirectory() as scratch:
        options = SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(scratch, "trace"))
        engine = InferenceSession(model, options, intra_threads=threads)._sess

        for feed in feeds:
            engine.run(None, feed, None)
        warm_up = engine.step_profiles()
        runs, deadline = 0, time.perf_counter() + seconds
        # The trace grows with every run, and a thousand are enough for a steady mean.
        while not runs or (runs < 1000 and time.perf_counter() < deadline):
            for feed in feeds:
                engine.run(None, feed, None)
            runs += len(feeds)

        steps = _per_run(engine.step_profiles(), warm_up, runs)
        parameter_bytes = _native.summarize_model(model)["parameter_bytes"]
        return Profile(engine.threads(), runs, steps, engine.rewrites(), parameter_bytes)


def _per_run(
    totals: list[_native.StepProfile], warm_up: list[_native.StepProfile], runs: int
) -> list[_native.StepProfile]:
    # Names need not be unique, so steps of one name pair up in order.
    earlier = defaultdict(list)
    for step in reversed(warm_up):
        earlier[step["name"], step["op_type"]].append(step)
    for step in totals:
        twins = earlier[step["name"], step["op_type"]]
        twin = twins.pop() if twins else None
        for figure in ("calls", "seconds", "flops", "bytes"):
            step[figure] = (step[figure] - (twin[figure] if twin else 0)) / runs
    return [step for step in totals if step["calls"]]
