"""`sardonyx exec`: runs a program written for ONNX Runtime on Sardonyx."""

import contextlib
import os
import resource
import signal
import sys
from typing import Annotated, NoReturn

import typer

from sardonyx._cli import environments, observed_runs, overrides, terminal, units
from sardonyx._compare.journal import Journal, private_folder
from sardonyx._compare.launch import IGNORED_BY_PYTHON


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
    if not report:
        _become(command, environments.on_sardonyx() | asked.variables)
    with private_folder() as folder:
        journal = Journal(folder / "journal")
        run = observed_runs.observe(
            command, environments.on_sardonyx(journal.folder) | asked.variables, journal
        )
    with contextlib.redirect_stdout(sys.stderr):
        _show(run)
    observed_runs.warn_of_unused_labels(asked.labels, run.models)
    _end_alike(run.ending.status)


def _become(command: list[str], environment: dict[str, str]) -> NoReturn:
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        observed_runs.refuse_to_start(command, error)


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
        f"and ended with {observed_runs.how_it_ended(ending.status)}."
    )


def _end_alike(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    raise typer.Exit(status if status >= 0 else 128 - status)
