"""How the CPU's time falls with more threads, beside ONNX Runtime's if that is installed."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from gpu_check.models import Trial
from sardonyx._measure.contest import hold_contest
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX, is_installed


@dataclass(frozen=True)
class Scaling:
    title: str
    threads: int
    problem: str | None = None
    seconds: float | None = None
    #: Over one thread.
    speedup: float | None = None
    #: ONNX Runtime's time over Sardonyx's.
    lead: float | None = None


def thread_counts(cores: int) -> list[int]:
    """The powers of two, and all the cores."""
    return sorted({cores, *(1 << power for power in range(cores.bit_length()))})


def scale(trial: Trial, counts: list[int], seconds: float) -> list[Scaling]:
    model, feed = trial.graph.build()
    peers = [ONNXRUNTIME] if is_installed(ONNXRUNTIME) else []
    rows: list[Scaling] = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model)
        for threads in counts:
            contest = hold_contest(path, [feed], peers=peers, threads=threads, seconds=seconds)
            if SARDONYX in contest.errors:
                return [*rows, Scaling(trial.title, threads, contest.errors[SARDONYX])]
            taken = contest.results[SARDONYX].seconds
            alone = rows[0].seconds if rows else taken
            rows.append(
                Scaling(
                    trial.title, threads, None, taken, alone and alone / taken, contest.ratio(ONNXRUNTIME)
                )
            )
    return rows
