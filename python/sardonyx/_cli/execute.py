"""`sardonyx exec`: runs a program written for ONNX Runtime on Sardonyx."""

import contextlib
import sys
from typing import Annotated

import typer

from sardonyx._cli import environments, observed_runs, overrides, terminal, units
from sardonyx._compare.journal import Journal, private_folder
from sardonyx._system import programs
from sardonyx._system.ending import StartError


def execute(
    command: observed_runs.Command,
    entries: overrides.Entries = None,
    providers: overrides.Providers = None,
    report: Annotated[
        bool, typer.Option("--report", help="At the end, show each model's loads, calls and times.")
    ] = False,
) -> None:
    """Run a program written for ONNX Runtime, and its children, on Sardonyx."""
    asked = overrides.parse_overrides(entries, providers)
    observed_runs.warn_unless_switched(command)
    if not report:
        try:
            programs.become(command, environments.on_sardonyx() | asked.variables)
        except StartError as error:
            observed_runs.refuse_to_start(command, error)
    with private_folder() as folder:
        journal = Journal(folder / "journal")
        run = observed_runs.observe(
            command, environments.on_sardonyx(journal.folder) | asked.variables, journal
        )
    with contextlib.redirect_stdout(sys.stderr):
        _show(run)
    observed_runs.warn_of_unused_labels(asked.labels, run.models)
    programs.end_alike(run.ending.status)


def _show(run: observed_runs.ObservedRun) -> None:
    named = list(zip(observed_runs.model_names(run.models), run.models, strict=True))
    rows = [
        (
            name,
            f"{model.loads.count:,}",
            units.duration(model.loads.seconds),
            f"{model.calls.count:,}",
            units.duration(model.calls.seconds if model.calls.count else None),
            units.duration(model.calls.seconds / model.calls.count if model.calls.count else None),
            f"{model.loads.failed + model.calls.failed:,}",
        )
        for name, model in named
    ]
    if rows:
        headers = ["Model", ">Loads", ">Loading", ">Calls", ">Inference", ">A call", ">Failures"]
        terminal.show_table("Models on Sardonyx", headers, rows)
    else:
        terminal.say(observed_runs.NO_SESSION, "yellow")
    for name, model in named:
        if error := model.loads.first_error or model.calls.first_error:
            terminal.say(f"{name}: {error}", "red")
    ending = run.ending
    terminal.say(
        f"The program took {units.duration(ending.seconds)}, peaked at {units.size(ending.peak_bytes)} "
        f"and ended with {programs.how_it_ended(ending.status)}."
    )
