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


@dataclass
class Results:
    machine: Machine
    peers: list[str]
    limits: dict[int, Limits] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def by_threads(self) -> dict[int, list[Row]]:
        counts = sorted({row.contest.threads for row in self.rows})
        return {threads: [row for row in self.rows if row.contest.threads == threads] for threads in counts}

    def versions(self) -> dict[str, str]:
        return {name: each.version for row in self.rows for name, each in row.contest.results.items()}

    def as_data(self) -> dict[str, Any]:
        figures = ("seconds", "startup_seconds", "peak_bytes")
        data = dataclasses.asdict(self)
        for row, entry in zip(self.rows, data["rows"], strict=True):
            entry["ratios"] = {peer: {each: row.ratio(peer, each) for each in figures} for peer in self.peers}
        data["geometric_means"] = {
            threads: {
                peer: {each: geometric_mean(rows, peer, each) for each in figures} for peer in self.peers
            }
            for threads, rows in self.by_threads().items()
        }
        return data


def geometric_mean(rows: list[Row], peer: str, figure: str = "seconds") -> float | None:
    ratios = [ratio for row in rows if (ratio := row.ratio(peer, figure))]
    return statistics.geometric_mean(ratios) if ratios else None
