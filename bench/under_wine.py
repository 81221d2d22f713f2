"""Times Sardonyx on Linux, and its wheel and ONNX Runtime's for Windows under Wine, in turns.

`make bench-windows` builds the wheel and runs this. It prints the table of docs/users/windows.md.
"""

import argparse
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import cast

from sardonyx._measure.contest import Contest, hold_contest
from sardonyx._measure.isolation import Interpreter, IsolatedSubject
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX, Config, Feed
from zoo import WORKLOADS, Workload

ROOT = Path(__file__).resolve().parents[1]
WINE = str(ROOT / "tools/wine")
OURS, THEIRS = "Sardonyx on Windows", "ONNX Runtime on Windows"
HEADERS = (
    *("Model", "Threads", "Sardonyx, Linux", "Sardonyx, Windows", "ONNX Runtime, Windows"),
    *("Windows over Linux", "ONNX Runtime over Sardonyx"),
)


def time_in_turns(workload: Workload, threads: int, seconds: float, package: str) -> Contest:
    windows = Interpreter((WINE, "python.exe"), python_path=f"Z:{package}")

    def subject(
        name: str, model: Path, feeds: list[Feed], threads: int, config: Config | None
    ) -> IsolatedSubject:
        if name == SARDONYX:
            return IsolatedSubject(name, model, feeds, threads, config)
        on_drive = cast(Path, f"Z:{model}")  # As text, since Windows cannot unpickle a path of Linux.
        return IsolatedSubject(
            SARDONYX if name == OURS else ONNXRUNTIME, on_drive, feeds, threads, None, windows
        )

    contest = hold_contest(
        workload.model(),
        workload.feeds(),
        peers=(OURS, THEIRS),
        threads=threads,
        seconds=seconds,
        subject_of=subject,
    )
    for name, error in contest.errors.items():
        sys.exit(f"{name} failed on {workload.name}: {error}")
    for name in (OURS, THEIRS):
        if not cast(float, contest.results[name].difference) <= workload.tolerance:
            sys.exit(f"{name} is off by {contest.results[name].difference:.1e} on {workload.name}.")
    return contest


def row(workload: Workload, contest: Contest) -> list[str]:
    times = [f"{contest.results[name].seconds * 1e3:.1f} ms" for name in (SARDONYX, OURS, THEIRS)]
    ours, theirs = (cast(float, contest.ratio(name)) for name in (OURS, THEIRS))
    return [workload.title, str(contest.threads), *times, f"{ours:.2f}", f"{theirs / ours:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["minilm-128", "resnet50"], help="names from the zoo")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=6, help="for each runtime in each row")
    parser.add_argument("--wheels", type=Path, default=ROOT / "build/windows/wheels")
    arguments = parser.parse_args()
    workloads = [WORKLOADS[name] for name in arguments.workloads]

    if "SARDONYX_WINDOWS_PYTHON" not in os.environ:
        for workload in workloads:  # Under Wine there is no network to fetch them from.
            workload.model(), workload.feeds()
        os.execv(WINE, [WINE, sys.executable, *sys.argv])

    with tempfile.TemporaryDirectory() as package:
        with zipfile.ZipFile(next(arguments.wheels.glob("sardonyx-*-win_amd64.whl"))) as wheel:
            wheel.extractall(package)
        print(f"| {' | '.join(HEADERS)} |\n{'|---' * len(HEADERS)}|")
        for workload in workloads:
            for threads in arguments.threads:
                contest = time_in_turns(workload, threads, arguments.seconds, package)
                print(f"| {' | '.join(row(workload, contest))} |", flush=True)


if __name__ == "__main__":
    main()
