"""`sardonyx run`."""

import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from sardonyx import InferenceSession, RunOptions
from sardonyx._cli import arguments, terminal, units
from sardonyx._cli.feeds import build_feed, shapes_of
from sardonyx._cli.model_files import locate_model
from sardonyx._cli.output_files import check_output_path, write_outputs

_SHOWN_VALUES = 6


def run(
    model: arguments.Model,
    inputs: arguments.Inputs = None,
    shapes: arguments.Shapes = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save the outputs as .npz, .npy or .json."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="NAME", help="Give just this output. Repeatable.")
    ] = None,
    threads: arguments.Threads = None,
    timeout: Annotated[float | None, typer.Option(help="Stop the run after this many seconds.")] = None,
    as_json: arguments.Json = False,
) -> None:
    """Run a model once, and show or save its outputs."""
    limits = RunOptions()
    if timeout is not None:
        arguments.require_positive(timeout, "--timeout")
        limits.timeout = timeout
    path = locate_model(model)
    with terminal.progress("Loading the model"):
        session = InferenceSession(path, intra_threads=threads)
    types = {info.name: info.type for info in session.get_outputs()}
    names = only or list(types)
    if output:
        check_output_path(output, len(set(names)))
    feed = build_feed(path, inputs, shapes)
    with terminal.progress("Running"):
        began = time.perf_counter()
        values = dict(zip(names, session.run(names, feed, limits), strict=True))
        seconds = time.perf_counter() - began
    if output:
        write_outputs(output, values)

    sizes = shapes_of(values)
    if as_json:
        described = {
            name: {"type": types[name], "shape": sizes[name]} | ({} if output else {"values": value})
            for name, value in values.items()
        }
        terminal.show_json({"inputs": shapes_of(feed), "outputs": described, "seconds": seconds})
        return
    rows = [
        (name, types[name], "" if sizes[name] is None else units.shape(sizes[name]), _preview(value))
        for name, value in values.items()
    ]
    terminal.show_table("Outputs", ["Name", "Type", "Shape", "Values"], rows)
    terminal.say(f"Ran on {units.inputs(shapes_of(feed))} in {units.duration(seconds)}.")
    if not inputs and feed:
        terminal.say("The inputs were generated; give your own with --input.")
    if output:
        terminal.say(f"Wrote {output}.")


def _preview(value: Any) -> str:
    if isinstance(value, np.ndarray):
        first = terminal.jsonable(value.ravel()[:_SHOWN_VALUES])
        shown = [f"{item:.6g}" if isinstance(item, float) else str(item) for item in first]
        return ", ".join(shown + ["..."] * (value.size > _SHOWN_VALUES))
    return units.shortened(terminal.to_json(value))
