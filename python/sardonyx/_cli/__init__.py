"""The `sardonyx` command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

import sardonyx
from sardonyx import _native
from sardonyx._cli import (
    batch,
    bench,
    cache,
    compare,
    devices,
    execute,
    explain,
    inspect,
    ops,
    profile,
    run,
    terminal,
    verify,
)
from sardonyx._system import programs

app = typer.Typer(
    name="sardonyx",
    help="Inspect, run, time and check ONNX models, and run other programs on Sardonyx.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    inspect.inspect,
    run.run,
    bench.bench,
    profile.profile,
    verify.verify,
    explain.explain,
    devices.devices,
    ops.ops,
    batch.batch,
    cache.cache,
):
    app.command()(_command)
# Everything from the command's name on belongs to the command.
_LAUNCHERS: dict[str, Callable[..., None]] = {"compare": compare.compare, "exec": execute.execute}
for _name, _launcher in _LAUNCHERS.items():
    app.command(_name, context_settings={"allow_interspersed_args": False})(_launcher)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sardonyx {sardonyx.__version__} ({_native.active_instruction_set()})")
        raise typer.Exit


@app.callback()
def _global_options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            help="Show the version and the instruction set.",
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    words = sys.argv[1:]
    if not _LAUNCHERS.keys() & words[:1]:  # Another program's wildcards are its own.
        words = programs.with_wildcards_expanded(words)
    # Left to read them itself, Typer would on Windows also expand $, % and brackets in users' text.
    sys.exit(terminal.report_failure(lambda: app(words, prog_name="sardonyx")))
