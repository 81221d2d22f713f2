"""`sardonyx profile`."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from sardonyx import _native
from sardonyx._cli import arguments, terminal, units
from sardonyx._cli.feeds import build_feed, shapes_of
from sardonyx._cli.model_files import locate_model
from sardonyx._measure.roofline import Limits, profile_model

_FIGURE_HEADERS = (">Time", ">Share", ">GFLOP/s", ">GB/s", ">Of limit")


def profile(
    model: arguments.Model,
    inputs: arguments.Inputs = None,
    shapes: arguments.Shapes = None,
    threads: arguments.Threads = None,
    seconds: Annotated[float, typer.Option(help="How long to keep running the model.")] = 1.0,
    top: Annotated[int, typer.Option(min=0, help="How many of the slowest steps to list; 0 for all.")] = 20,
    as_json: arguments.Json = False,
) -> None:
    """Show where a model's time goes, and which fusions were declined."""
    arguments.require_positive(seconds, "--seconds")
    path = locate_model(model)
    feed = build_feed(path, inputs, shapes)
    with terminal.progress("Profiling"):
        measured = profile_model(path, [feed], threads=threads, seconds=seconds)
    with terminal.progress("Measuring the machine's limits"):
        limits = Limits.measure(measured.threads)

    by_type = defaultdict(list)
    for step in measured.steps:
        by_type[step["op_type"]].append(step)
    operators = [{"op_type": name, **_figures(steps, limits)} for name, steps in by_type.items()]
    steps = [{**step, **_figures([step], limits)} for step in measured.steps]
    total = _figures(measured.steps, limits)
    if as_json:
        setting = {"inputs": shapes_of(feed), "threads": measured.threads, "runs": measured.runs}
        work = {"total": total, "operators": operators, "steps": steps, "rewrites": measured.rewrites}
        terminal.show_json(setting | {"limits": dataclasses.asdict(limits)} | work)
        return

    terminal.show_table(
        "Operators",
        ["Operator", ">Calls", *_FIGURE_HEADERS],
        [[row["op_type"], f"{row['calls']:g}", *_cells(row, total)] for row in _slowest_first(operators)],
    )
    slowest = _slowest_first(steps)[: top or None]
    terminal.show_table(
        f"Slowest steps ({len(slowest)} of {len(steps)})",
        ["Step", "Operator", "Shapes", *_FIGURE_HEADERS],
        [[row["name"], row["op_type"], row["shapes"], *_cells(row, total)] for row in slowest],
    )
    _show_rewrites(measured.rewrites)
    terminal.say(
        f"{units.duration(total['seconds'])} a run on {units.inputs(shapes_of(feed))}, as the mean of "
        f"{units.count(measured.runs, 'run')} on {units.count(measured.threads, 'thread')}.\n"
        f"This machine's limits: {limits.flops_per_second / 1e9:.0f} GFLOP/s, "
        f"{limits.bytes_per_second / 1e9:.1f} GB/s from main memory."
    )
    _suggest_skipping_padding(measured.rewrites)


def _figures(steps: Sequence[_native.StepProfile], limits: Limits) -> dict[str, Any]:
    seconds = sum(step["seconds"] for step in steps)
    flops, moved = sum(step["flops"] for step in steps), sum(step["bytes"] for step in steps)
    floor, bound = limits.floor(flops, moved)
    return {
        "calls": sum(step["calls"] for step in steps),
        "seconds": seconds,
        "flops": flops,
        "bytes": moved,
        "share_of_limit": floor / seconds if floor and seconds > 0 else None,
        "bound": bound if floor else None,
    }


def _slowest_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: -row["seconds"])


def _cells(row: dict[str, Any], total: dict[str, Any]) -> list[str]:
    seconds = row["seconds"]
    rates = [
        f"{row[work] / seconds / 1e9:.1f}" if row[work] and seconds else "-" for work in ("flops", "bytes")
    ]
    return [
        units.duration(seconds),
        units.share(seconds / total["seconds"] if seconds else None),
        *rates,
        units.share(row["share_of_limit"]) + (" mem" if row["bound"] == "memory" else "    "),
    ]


def _suggest_skipping_padding(notes: Sequence[_native.RewriteNote]) -> None:
    if any(note["rule"] == "PaddingSkipping" and note["declined_because"] for note in notes):
        terminal.say(
            "Padded tokens are computed, because the hidden states are an output. If nothing reads those "
            "positions, set the config entry session.skip_padding to 1: they then cost little, and are zeros."
        )


def _show_rewrites(notes: Sequence[_native.RewriteNote]) -> None:
    applied = Counter(note["rule"] for note in notes if not note["declined_because"])
    if applied:
        terminal.show_table("Rewrites applied", ["Rule", ">Times"], applied.most_common())
    declined = defaultdict(list)
    for note in notes:
        if note["declined_because"]:
            declined[note["rule"], note["declined_because"]].append(note["node"])
    if declined:
        rows = [(rule, len(nodes), nodes[0], reason) for (rule, reason), nodes in declined.items()]
        terminal.show_table("Rewrites declined", ["Rule", ">Times", "First at", "Because"], rows)
