"""`sardonyx compare`: runs a program on ONNX Runtime and on Sardonyx, and says how it did on each."""

import dataclasses
import enum
import shutil
import time
from pathlib import Path
from typing import Any

import typer

from sardonyx._cli import arguments, environments, observed_runs, overrides, terminal, units
from sardonyx._cli.observed_runs import ObservedRun
from sardonyx._compare.journal import Activity, Journal, ModelRecord, private_folder
from sardonyx._compare.replay import Job, examine_all
from sardonyx._compare.standard_input import RepeatedInput
from sardonyx._compare.verdicts import Pair, Verdict, pair_up
from sardonyx._measure.judgement import PRACTICAL
from sardonyx._measure.load import SHORTEST_JUDGED_SECONDS, is_too_busy
from sardonyx._system import programs, usage

#: For the first run's models, and for each run's values.
_MOST_RECORDED_BYTES = 2 << 30


class Outcome(enum.Enum):
    """With its exit status."""

    PASSED = 0
    FAILED = 1
    INCONCLUSIVE = 3


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    pair: Pair
    verdict: Verdict
    reason: str | None


def compare(
    command: observed_runs.Command,
    entries: overrides.Entries = None,
    providers: overrides.Providers = None,
    tolerance: arguments.Tolerance = None,
    as_json: arguments.Json = False,
) -> None:
    """Run a program twice, on ONNX Runtime and on Sardonyx, and compare its models' results and times."""
    if tolerance:
        arguments.require_positive(tolerance, "--tolerance")
    asked = overrides.parse_overrides(entries, providers)
    observed_runs.warn_unless_switched(command)
    with private_folder() as folder:
        theirs, ours, recorded_by = _run_twice(command, asked.variables, folder, 2 if as_json else None)
        pairs = pair_up(theirs.models, ours.models)
        called = [
            pair for pair in pairs if pair.theirs and pair.theirs.calls.count > pair.theirs.calls.failed
        ]
        jobs = [Job(pair.model, pair.ours, recorded_by, PRACTICAL.unless_given(tolerance)) for pair in called]
        with terminal.progress("Comparing outputs") as report:
            for pair, finding in zip(called, examine_all(jobs, asked.variables, report), strict=True):
                pair.finding = finding

    crashed = ours.ending.status != 0 and not ours.ending.interrupted_by
    names = observed_runs.model_names([pair.model for pair in pairs])
    rows = [
        Row(name, pair, *pair.verdict(sardonyx_crashed=crashed))
        for name, pair in zip(names, pairs, strict=True)
    ]
    outcome, summary = _conclude(theirs, ours, rows)
    if as_json:
        terminal.show_json(
            {
                "outcome": outcome.name.lower(),
                "summary": summary,
                "models": list(map(_describe, rows)),
                "program": {
                    "onnxruntime": dataclasses.asdict(theirs.ending),
                    "sardonyx": dataclasses.asdict(ours.ending),
                    "ratio": _ratio(theirs.ending.seconds, ours.ending.seconds),
                },
            }
        )
    else:
        _show_models(rows, theirs)
        _show_program(theirs, ours)
        terminal.say(summary, {Outcome.PASSED: "green", Outcome.FAILED: "red"}.get(outcome, "yellow"))
    _warn_of_load(theirs, ours)
    observed_runs.warn_of_unused_labels(asked.labels, ours.models)
    raise typer.Exit(128 + ours.ending.interrupted_by if ours.ending.interrupted_by else outcome.value)


def _run_twice(
    command: list[str], variables: dict[str, str], folder: Path, stdout: int | None
) -> tuple[ObservedRun, ObservedRun, int]:
    """Also gives the time of day between the runs."""
    room = min(_MOST_RECORDED_BYTES, shutil.disk_usage(folder).free // 8)
    first = Journal(folder / "onnxruntime", room_for_models=room, room_for_samples=room)
    second = Journal(folder / "sardonyx", room_for_samples=room)
    repeated = RepeatedInput(folder / "stdin")

    def run(title: str, environment: dict[str, str], journal: Journal) -> ObservedRun:
        terminal.say(title, "bold", stderr=True)
        with repeated.for_one_run() as stdin:
            return observed_runs.observe(command, environment, journal, stdin, stdout)

    terminal.say(
        "The command runs twice, so whatever it writes or sends, it does twice. Samples of its models' "
        "inputs and outputs are kept in a private folder, and removed at the end.",
        stderr=True,
    )
    theirs = run("Run 1 of 2, on ONNX Runtime", environments.on_its_own_runtime(first.folder), first)
    if theirs.ending.interrupted_by:
        terminal.say("The first run was interrupted, so nothing is compared.", "yellow", stderr=True)
        raise typer.Exit(128 + theirs.ending.interrupted_by)
    between = time.time_ns()
    return (
        theirs,
        run("Run 2 of 2, on Sardonyx", environments.on_sardonyx(second.folder) | variables, second),
        between,
    )


def _conclude(theirs: ObservedRun, ours: ObservedRun, rows: list[Row]) -> tuple[Outcome, str]:
    their_end, our_end = (programs.how_it_ended(run.ending.status) for run in (theirs, ours))
    failed = [row.name for row in rows if row.verdict.is_failure]
    if ours.ending.interrupted_by:
        return (
            Outcome.INCONCLUSIVE,
            "The second run was interrupted, so its figures are of a part of the work.",
        )
    if any(model.runtime == "Sardonyx" for model in theirs.models):
        return Outcome.INCONCLUSIVE, (
            "The first run was on Sardonyx too. Compare where the program has Microsoft's runtime: without "
            "the stand-in, and not under `sardonyx exec`."
        )
    if ours.ending.status and not theirs.ending.status:
        when = "" if ours.models else ", before any session has reached it"
        return Outcome.FAILED, f"The program fails on Sardonyx, with {our_end}{when}."
    if not ours.models:
        failure = f" It also ends with {their_end} on ONNX Runtime." if theirs.ending.status else ""
        return Outcome.INCONCLUSIVE, observed_runs.NO_SESSION + failure
    if theirs.ending.status:
        return Outcome.INCONCLUSIVE, f"The program fails on ONNX Runtime, with {their_end}."
    if failed:
        return (
            Outcome.FAILED,
            f"The program ran on Sardonyx, but not as on ONNX Runtime: see {', '.join(failed)}.",
        )
    if not theirs.models:
        return Outcome.INCONCLUSIVE, (
            "No session was seen in the first run, so nothing is compared. A native program must load ONNX "
            "Runtime 1.14 or newer, under its usual name."
        )
    if doubtful := [row.name for row in rows if row.verdict is Verdict.NOT_COMPARED]:
        return (
            Outcome.INCONCLUSIVE,
            f"The program ran on Sardonyx, but {', '.join(doubtful)} could not be compared.",
        )
    if any(row.verdict is Verdict.AGREES for row in rows):
        return Outcome.PASSED, "The program runs on Sardonyx, and the outputs that can be compared agree."
    if any(row.verdict is Verdict.RANDOM for row in rows):
        return Outcome.PASSED, "The program runs on Sardonyx. Its outputs are random, so judge them yourself."
    return Outcome.INCONCLUSIVE, "No call of a model succeeded in both runs, so nothing is compared."


def _ratio(theirs: float | None, ours: float | None) -> float | None:
    return theirs / ours if theirs and ours else None


def _seconds(activity: Activity) -> float | None:
    return activity.seconds if activity.count > activity.failed else None


def _inference_ratio(pair: Pair) -> float | None:
    """By the call, since a program that runs for a set time makes more of the faster ones."""
    means = [
        _ratio(_seconds(record.calls), record.calls.count) if record else None
        for record in (pair.theirs, pair.ours)
    ]
    return _ratio(*means)


def _describe(row: Row) -> dict[str, Any]:
    def side(record: ModelRecord | None) -> dict[str, Any] | None:
        if record is None:
            return None
        activities = {"loads": dataclasses.asdict(record.loads), "calls": dataclasses.asdict(record.calls)}
        return {"runtime": record.runtime, **activities}

    model, finding = row.pair.model, row.pair.finding
    return {
        "name": row.name,
        "label": model.label,
        "path": model.path and str(model.path),
        "verdict": row.verdict.value,
        "reason": row.reason,
        "output": finding and finding.output,
        "difference": finding and finding.worst and finding.worst.difference,
        "allowed": finding and finding.worst and finding.worst.allowed,
        "compared_calls": finding.compared_calls if finding else 0,
        "ratio": _inference_ratio(row.pair),
        "onnxruntime": side(row.pair.theirs),
        "sardonyx": side(row.pair.ours),
    }


def _lines(row: Row) -> list[list[str]]:
    """One for each runtime, with the model's name in the first and its result in the second."""

    def figures(record: ModelRecord | None) -> list[str]:
        if record is None:
            return ["-"] * 3
        return [
            f"{record.calls.count:,}",
            *(units.duration(_seconds(each)) for each in (record.calls, record.loads)),
        ]

    pair, finding = row.pair, row.pair.finding
    result = row.verdict.value.upper() if row.verdict.is_failure else row.verdict.value
    if finding and finding.worst and not finding.worst.is_tie:
        joint = {Verdict.AGREES: " to", Verdict.DIFFERS: " by"}.get(row.verdict, ", off by")
        result += f"{joint} {units.difference(finding.worst.difference)}" if finding.worst.difference else ""
    return [
        [row.name, "ONNX Runtime", *figures(pair.theirs), ""],
        [f"  {result}", "Sardonyx", *figures(pair.ours), units.ratio(_inference_ratio(pair))],
    ]


def _show_models(rows: list[Row], theirs: ObservedRun) -> None:
    print()
    if not rows:
        return
    runtime = theirs.models[0].runtime if theirs.models else "ONNX Runtime"
    headers = ["Model", ">Runtime", ">Calls", ">Inference", ">Loading", ">Ratio"]
    lines = [line for row in rows for line in _lines(row)]
    terminal.show_table(f"Models, on {runtime} and on Sardonyx", headers, lines)
    notes = [(row, note) for row in rows if (note := row.reason or _note_on_agreement(row))]
    for row, note in notes:
        terminal.say(f"{row.name}: {note}", "red" if row.verdict.is_failure else "")
    if notes:
        print()


def _note_on_agreement(row: Row) -> str | None:
    finding, calls = row.pair.finding, row.pair.model.calls.count
    if finding is None:
        return None
    notes = []
    if finding.compared_calls < calls:
        notes.append(f"{finding.compared_calls:,} of its calls were compared.")
    if finding.worst and finding.worst.is_sensitive:
        notes.append(f"In output '{finding.output}', {finding.worst.excuse}.")
    return " ".join(notes) or None


def _show_program(theirs: ObservedRun, ours: ObservedRun) -> None:
    endings = (theirs.ending, ours.ending)
    seconds, peaks = [each.seconds for each in endings], [each.peak_bytes for each in endings]
    rows = [
        ["Time", *map(units.duration, seconds), units.ratio(_ratio(*seconds))],
        ["Peak memory", *map(units.size, peaks), units.ratio(_ratio(*peaks))],
        ["Ended with", *(programs.how_it_ended(each.status) for each in endings), ""],
    ]
    terminal.show_table("The whole program", ["", ">ONNX Runtime", ">Sardonyx", ">Ratio"], rows)


def _warn_of_load(*runs: ObservedRun) -> None:
    judged = [run.ending.foreign_cores for run in runs if run.ending.seconds >= SHORTEST_JUDGED_SECONDS]
    # A session's default is a thread for each core.
    if is_too_busy(cores := max(judged, default=0), usage.processor_count()):
        terminal.warn_of_busy_machine(cores)
