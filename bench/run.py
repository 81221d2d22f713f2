"""Times Sardonyx against its peers on the zoo's workloads. `make bench` calls this."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import cached
import operators
import zoo
from chart import draw_chart
from results import Machine, Results, Row
from sardonyx._cli import arguments, terminal, units
from sardonyx._cli.output_files import replacing
from sardonyx._measure.contest import hold_contest
from sardonyx._measure.roofline import Limits, profile_model
from sardonyx._measure.runtimes import ONNXRUNTIME, PEERS, SARDONYX, Feed, is_installed
from tables import markdown, show
from zoo.workload import BREADTH, HEADLINE, PADDED

SHARED_WORKLOAD = "bert-base"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="names from `python -m zoo --list`")
    add("--group", action="append", choices=list(zoo.GROUPS), help="repeatable; core if nothing is named")
    add(
        "--full",
        action="store_true",
        help="all groups but coverage, the memory of several processes, and single operators",
    )
    add("--threads", default="1,2", metavar="N,N", help="thread counts (default: 1,2)")
    add("--peers", metavar="NAME,NAME", help=f"of {', '.join(PEERS)}, or none (default: those installed)")
    add("--seconds", type=float, default=2.0, help="timing for each runtime in each row (default: 2)")
    add("--rounds", type=int, default=11, help="the fewest turns that each runtime takes (default: 11)")
    add("--starts", type=int, default=3, help="fresh processes behind start-up and memory (default: 3)")
    add("--no-limits", action="store_true", help="save a few seconds by not measuring the machine's limits")
    add("--json", action="store_true", help="print JSON in place of tables")
    add("--markdown", type=Path, metavar="FILE", help="also write the tables as Markdown")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios as SVG")
    return parser.parse_args()


def select_workloads(names: list[str], groups: list[str] | None) -> list[zoo.Workload]:
    if unknown := [name for name in names if name not in zoo.WORKLOADS]:
        raise terminal.CommandError(
            f"No workload {', '.join(unknown)}. There are: {', '.join(zoo.WORKLOADS)}."
        )
    wanted = set(groups or ([] if names else ["core"]))
    return [each for each in zoo.WORKLOADS.values() if each.name in names or each.groups & wanted]


def select_peers(names: str | None) -> list[str]:
    if names is None:
        return [peer for peer in PEERS if is_installed(peer)]
    peers = [] if names == "none" else list(dict.fromkeys(names.split(",")))
    for peer in peers:
        if peer not in PEERS:
            raise terminal.CommandError(f"--peers takes {', '.join(PEERS)} or none; got '{peer}'.")
        arguments.require_package(peer, "--peers")
    return peers


def unpadded(feed: Feed, outputs: list[Any]) -> list[Any]:
    return [output[feed["attention_mask"] != 0] for output in outputs]


def measure(workload: zoo.Workload, counts: list[int], results: Results, options: argparse.Namespace) -> None:
    model, feeds = workload.model(), workload.feeds()
    is_padded = workload.groups >= PADDED
    opt_in: dict[str, Any] = {}
    if workload.skips_padding:
        opt_in = {"config": {"session.skip_padding": "1"}, "compared": unpadded}
    work = None
    for threads in counts:
        shows_start = threads == counts[0] and not is_padded
        with terminal.progress(f"{workload.title} on {units.count(threads, 'thread')}") as report:
            contest = hold_contest(
                model,
                feeds,
                peers=results.peers,
                threads=threads,
                seconds=options.seconds,
                fewest_rounds=options.rounds,
                starts=options.starts if shows_start else 1,
                report=report,
                **opt_in,
            )
            ran = SARDONYX in contest.results
            from_cache = (
                cached.startup_seconds(workload, threads, options.starts) if ran and shows_start else None
            )
        share = None
        if threads in results.limits and ran and not is_padded:
            work = work or profile_model(model, feeds, threads=max(counts), seconds=0)
            floor, _ = results.limits[threads].floor(work.flops, work.streamed_bytes)
            share = floor / contest.results[SARDONYX].seconds or None
        row = Row(workload.name, workload.title, workload.tolerance, contest, share, from_cache)
        (results.padded_rows if is_padded else results.rows).append(row)


def main() -> int:
    options = parse_arguments()
    os.environ.pop("SARDONYX_CACHE_DIR", None)  # It would turn every start into a cached one.
    groups = [*(options.group or []), *(HEADLINE | BREADTH | PADDED if options.full else [])]
    workloads = select_workloads(options.workloads, groups)
    counts = arguments.thread_counts(options.threads)
    arguments.require_positive(options.seconds, "--seconds")
    arguments.require_positive(options.rounds, "--rounds")
    arguments.require_positive(options.starts, "--starts")
    results = Results(Machine.describe(), select_peers(options.peers))
    if options.chart and (not results.peers or all(each.groups >= PADDED for each in workloads)):
        raise terminal.CommandError(
            "--chart draws ratios, so it needs a peer, and a workload that is not padded."
        )
    if options.full and ONNXRUNTIME not in results.peers:
        raise terminal.CommandError(f"--full needs {ONNXRUNTIME} among the peers.")

    # Fetched first, so that no download or export fails half-way through the timings.
    for workload in workloads:
        workload.model()
    if not options.no_limits:
        with terminal.progress("Measuring the machine's limits"):
            results.limits = {threads: Limits.measure(threads) for threads in counts}
    for workload in workloads:
        measure(workload, counts, results, options)
    if options.full:
        with terminal.progress(f"The memory of {cached.PROCESSES} processes"):
            results.shared_memory = cached.shared_memory(zoo.WORKLOADS[SHARED_WORKLOAD])
        with terminal.progress("Single operators") as report:
            results.operators = operators.sweep(counts, report=report)

    if options.json:
        terminal.show_json(results.as_data())
    else:
        show(results)
    for path, render in ((options.markdown, markdown), (options.chart, draw_chart)):
        if path:
            with replacing(path) as file:
                file.write(render(results).encode())
    return 0 if results.is_sound else 1


if __name__ == "__main__":
    sys.exit(terminal.report_failure(main))
