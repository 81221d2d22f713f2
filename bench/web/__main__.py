"""Times the npm package beside onnxruntime-web's wasm backend in headless Chromium, and prints Markdown."""

import argparse
import gzip
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from language.report import Report
from results import Machine, mean_of
from sardonyx._cli import units
from web import packages
from web.chromium import chromium
from web.contest import Contest, Pairs, hold
from zoo import WORKLOADS
from zoo.cache import ZooError

DEFAULT_WORKLOADS = ("minilm-128", "minilm-int8", "mobilenetv2", "resnet18", "silero-vad", "whisper-encoder")
CONTENDERS = (">Sardonyx", ">onnxruntime-web", ">Ratio")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m web", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a workload of the zoo; by default, six")
    parser.add_argument("--threads", type=int, action="append", help="may be repeated; by default, 1 and 2")
    parser.add_argument("--seconds", type=float, default=1.5, help="of timing, for each runtime and row")
    parser.add_argument("--starts", type=int, default=3, help="from an empty page, for each runtime and row")
    parser.add_argument(
        "--package", type=Path, help="a tarball or a folder; by default, what `make web` packed"
    )
    parser.add_argument("--plain", action="store_true", help="Sardonyx's module without relaxed SIMD")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also save the tables")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in WORKLOADS]:
        parser.error(f"no workload is named {', '.join(unknown)}; `python -m zoo --list` shows the names")
    if min([arguments.starts, *(arguments.threads or [])]) < 1:
        parser.error("--starts and --threads must be at least 1")
    return arguments


def cells(pairs: Pairs, agrees: bool) -> list[str]:
    """Runs that compute different things have no ratio."""
    return [*map(units.duration, pairs.medians), units.ratio(pairs.ratio if agrees else None)]


def row(contest: Contest) -> list[str]:
    return [
        contest.workload.title,
        *cells(contest.latency, contest.agrees),
        *cells(contest.first_result, contest.agrees),
        units.ratio(contest.creation.ratio),
        units.difference(contest.difference),
    ]


def means(contests: Sequence[Contest]) -> list[str]:
    latency, first_result, creation = (
        units.ratio(mean_of([getattr(each, figure).ratio for each in contests if each.agrees]))
        for figure in ("latency", "first_result", "creation")
    )
    return ["Geometric mean", "", "", latency, "", "", first_result, creation, ""]


def report_sizes(report: Report, modules: Sequence[Path]) -> None:
    report.table("The `.wasm` that the page fetched:", ["", *CONTENDERS])
    contents = [module.read_bytes() for module in modules]
    for title, (ours, theirs) in {
        "As it is": map(len, contents),
        "With gzip": (len(gzip.compress(content, 6)) for content in contents),
    }.items():
        report.row([title, units.size(ours), units.size(theirs), units.ratio(theirs / ours)])


def compare(arguments: argparse.Namespace, package: Path) -> list[Contest]:
    report = Report(arguments.markdown)
    contenders = [package, packages.peer()]
    workloads = [WORKLOADS[name] for name in arguments.names or DEFAULT_WORKLOADS]
    contests = []
    with chromium() as browser:
        machine = Machine.describe()
        report.paragraph(
            f"{machine.processor}, {machine.logical_cores} logical cores; Chromium {browser.version}; "
            f"onnxruntime-web {packages.PEER_VERSION}. Above 1, Sardonyx leads."
        )
        for threads in arguments.threads or (1, 2):
            flags = {"numThreads": threads, "simd": "fixed" if arguments.plain else True}
            headers = [">Latency", ">Peer's", ">Ratio", ">First result", ">Peer's", ">Ratio"]
            report.table(
                f"On {units.count(threads, 'thread')}:",
                ["Workload", *headers, ">Ratio before the run", ">Difference"],
            )
            for workload in workloads:
                contests.append(
                    hold(browser, contenders, workload, flags, arguments.seconds, arguments.starts)
                )
                report.row(row(contests[-1]))
            report.row(means(contests[-len(workloads) :]))
    report_sizes(report, contests[0].modules)
    return contests


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as project:
        package = arguments.package or packages.tarball()
        if not package.is_dir():
            package = packages.install_sardonyx(Path(project), package)
        contests = compare(arguments, package)
    if wrong := dict.fromkeys(each.workload.title for each in contests if not each.agrees):
        sys.exit(f"Results differ from onnxruntime-web's by more than the tolerance: {'; '.join(wrong)}.")


if __name__ == "__main__":
    try:
        main()
    except ZooError as error:
        sys.exit(str(error))
