"""The benchmark's results as tables, for the terminal and as Markdown."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import operators
from cached import PROCESSES, SharedMemory
from results import TITLES, Results, Row, geometric_mean, mean_of
from sardonyx._cli import terminal, units
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX


@dataclass
class Table:
    title: str
    #: One that starts with ">" aligns its column to the right.
    headers: list[str]
    rows: list[list[str]]

    def add_column(self, header: str, cells: list[str]) -> None:
        self.headers.append(header)
        for row, cell in zip(self.rows, [*cells, ""], strict=False):
            row.append(cell)


def _comparison(
    title: str, rows: list[Row], peers: list[str], figure: str, unit: Callable[[float | None], str]
) -> Table:
    labels = [row.title for row in rows] + ["Geometric mean"] * (len(rows) > 1 and bool(peers))
    table = Table(title, ["Workload"], [[label] for label in labels])
    for runtime in (SARDONYX, *peers):
        figures = [getattr(row.contest.results.get(runtime), figure, None) for row in rows]
        table.add_column(f">{TITLES[runtime]}", list(map(unit, figures)))
        if runtime != SARDONYX:
            ratios = [row.ratio(runtime, figure) for row in rows] + [geometric_mean(rows, runtime, figure)]
            table.add_column(">Ratio", list(map(units.ratio, ratios)))
    return table


def _tables(results: Results) -> Iterator[Table]:
    peers, by_threads = results.peers, results.by_threads()
    for threads, rows in by_threads.items():
        table = _comparison(
            f"Latency on {units.count(threads, 'thread')}", rows, peers, "seconds", units.duration
        )
        if ONNXRUNTIME in peers:
            apart = [getattr(row.contest.results.get(ONNXRUNTIME), "difference", None) for row in rows]
            table.add_column(">Difference", list(map(units.difference, apart)))
        if results.limits:
            table.add_column(">Of limit", [units.share(row.share_of_limit) for row in rows])
        yield table
    if results.padded_rows:
        yield _padded(results.padded_rows, peers)

    for threads, rows in list(by_threads.items())[:1]:
        setting = f"on {units.count(threads, 'thread')}"
        table = _comparison(f"Start-up {setting}", rows, peers, "startup_seconds", units.duration)
        table.add_column(">Sardonyx, cached", [units.duration(row.cached_startup_seconds) for row in rows])
        if ONNXRUNTIME in peers:
            ratios = [row.cached_startup_ratio for row in rows]
            table.add_column(">Ratio to ONNX Runtime", list(map(units.ratio, [*ratios, mean_of(ratios)])))
        yield table
        yield _comparison(f"Peak memory {setting}", rows, peers, "peak_bytes", units.size)
    if results.shared_memory:
        yield _shared(results.shared_memory)


def _padded(rows: list[Row], peers: list[str]) -> Table:
    table = _comparison("Padded batches", rows, peers, "seconds", units.duration)
    del table.rows[len(rows) :]  # These have no mean.
    table.add_column(">Threads", [str(row.contest.threads) for row in rows])
    return table


def _shared(memory: SharedMemory) -> Table:
    sizes = map(units.size, (memory.cached_bytes, memory.uncached_bytes, memory.peer_bytes))
    return Table(
        f"Memory of {PROCESSES} processes",
        ["Workload", ">Sardonyx, cached", ">Sardonyx", ">ONNX Runtime", ">Ratio, cached"],
        [[memory.title, *sizes, units.ratio(memory.peer_bytes / memory.cached_bytes)]],
    )


def _notes(results: Results) -> list[str]:
    machine = results.machine
    versions = "".join(f"{TITLES[name]} {version}, " for name, version in results.versions().items())
    hardware = f"{machine.processor}, {machine.logical_cores} logical cores, {machine.instruction_set}"
    notes = [f"{hardware}; {versions}Python {machine.python}."]
    notes += [
        f"Limits on {units.count(threads, 'thread')}: {limits.flops_per_second / 1e9:.0f} GFLOP/s, "
        f"{limits.bytes_per_second / 1e9:.1f} GB/s."
        for threads, limits in results.limits.items()
    ]
    if results.peers:
        notes.append("A ratio is the peer's figure over Sardonyx's: above 1, Sardonyx leads.")
    for threads, rows in results.by_threads().items():
        ratios = [ratio for row in rows if (ratio := row.ratio(ONNXRUNTIME))]
        if len(ratios) > 1:
            notes.append(
                f"Latency's ratio to ONNX Runtime on {units.count(threads, 'thread')}: the median is "
                f"{units.ratio(statistics.median(ratios))}, and the worst {units.ratio(min(ratios))}."
            )
    problems = {}
    for row in results.all_rows:
        for runtime, error in row.contest.errors.items():
            problems[row.title, runtime] = f"{TITLES[runtime]} failed: {' '.join(error.split())[:300]}"
        for peer in filter(row.disagrees_with, results.peers):
            apart = units.difference(row.contest.results[peer].difference)
            problems[row.title, peer] = (
                f"outputs differ from {TITLES[peer]}'s by {apart}, so there is no ratio."
            )
    return notes + [f"{title}: {problem}" for (title, _), problem in problems.items()]


def show(results: Results) -> None:
    for table in _tables(results):
        terminal.show_table(table.title, table.headers, table.rows)
    if results.operators:
        terminal.say(operators.markdown(results.operators))
    terminal.say("\n".join(_notes(results)))


def markdown(results: Results) -> str:
    lines = []
    for table in _tables(results):
        headers = [header.removeprefix(">") for header in table.headers]
        rules = ["---:" if header.startswith(">") else "---" for header in table.headers]
        lines += [f"## {table.title}", ""]
        lines += [f"| {' | '.join(cells)} |" for cells in (headers, rules, *table.rows)]
        lines.append("")
    if results.operators:
        lines += ["## Single operators", "", operators.markdown(results.operators)]
    return "\n".join([*lines, *(f"- {note}" for note in _notes(results)), ""])
