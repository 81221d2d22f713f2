"""What one run of the benchmark found."""

import contextlib
import dataclasses
import os
import platform
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cached import SharedMemory
from operators import Timing
from sardonyx import _native
from sardonyx._measure.contest import Contest
from sardonyx._measure.roofline import Limits
from sardonyx._measure.runtimes import ONNXRUNTIME, OPENVINO, SARDONYX

TITLES = {SARDONYX: "Sardonyx", ONNXRUNTIME: "ONNX Runtime", OPENVINO: "OpenVINO"}


@dataclass(frozen=True)
class Machine:
    processor: str
    logical_cores: int | None
    instruction_set: str
    python: str

    @classmethod
    def describe(cls) -> "Machine":
        named = None
        with contextlib.suppress(OSError):
            named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        processor = named[1].strip() if named else platform.machine()
        return cls(processor, os.cpu_count(), _native.active_instruction_set(), platform.python_version())


@dataclass(frozen=True)
class Row:
    """One workload at one thread count."""

    workload: str
    title: str
    tolerance: float
    contest: Contest
    share_of_limit: float | None
    #: Sardonyx's, from a filled cache of compiled models.
    cached_startup_seconds: float | None = None

    def disagrees_with(self, peer: str) -> bool:
        result = self.contest.results.get(peer)
        return result is not None and (result.difference or 0) > self.tolerance

    @property
    def is_sound(self) -> bool:
        """Whether Sardonyx ran, and gave ONNX Runtime's outputs where that ran too."""
        return SARDONYX in self.contest.results and not self.disagrees_with(ONNXRUNTIME)

    def ratio(self, peer: str, figure: str = "seconds") -> float | None:
        """Runs that compute different things have no ratio."""
        return None if self.disagrees_with(peer) else self.contest.ratio(peer, figure)

    @property
    def cached_startup_ratio(self) -> float | None:
        peer = self.contest.results.get(ONNXRUNTIME)
        if not peer or not self.cached_startup_seconds or not self.is_sound:
            return None
        return peer.startup_seconds / self.cached_startup_seconds


@dataclass
class Results:
    machine: Machine
    peers: list[str]
    limits: dict[int, Limits] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    #: Apart from the rest, since their padding would flatter the means.
    padded_rows: list[Row] = field(default_factory=list)
    shared_memory: SharedMemory | None = None
    operators: list[Timing] = field(default_factory=list)

    @property
    def all_rows(self) -> list[Row]:
        return self.rows + self.padded_rows

    @property
    def is_sound(self) -> bool:
        return all(row.is_sound for row in self.all_rows) and not any(each.problem for each in self.operators)

    def by_threads(self) -> dict[int, list[Row]]:
        counts = sorted({row.contest.threads for row in self.rows})
        return {threads: [row for row in self.rows if row.contest.threads == threads] for threads in counts}

    def versions(self) -> dict[str, str]:
        return {name: each.version for row in self.all_rows for name, each in row.contest.results.items()}

    def as_data(self) -> dict[str, Any]:
        figures = ("seconds", "startup_seconds", "peak_bytes")
        data = dataclasses.asdict(self)
        for row, entry in zip(self.all_rows, data["rows"] + data["padded_rows"], strict=True):
            entry["ratios"] = {peer: {each: row.ratio(peer, each) for each in figures} for peer in self.peers}
        data["geometric_means"] = {
            threads: {
                peer: {each: geometric_mean(rows, peer, each) for each in figures} for peer in self.peers
            }
            for threads, rows in self.by_threads().items()
        }
        return data


def geometric_mean(rows: list[Row], peer: str, figure: str = "seconds") -> float | None:
    return mean_of([row.ratio(peer, figure) for row in rows])


def mean_of(figures: list[float | None]) -> float | None:
    """The geometric mean of those that are there."""
    ratios = [ratio for ratio in figures if ratio]
    return statistics.geometric_mean(ratios) if ratios else None
