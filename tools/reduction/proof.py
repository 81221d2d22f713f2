"""Runs models on a reduced build and on the full one, and compares the results and the steps taken."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reduction.targets import Program
from sardonyx import Error, InferenceSession, _native
from sardonyx._cli.feeds import build_feed
from sardonyx._cli.terminal import CommandError, say
from sardonyx._conversion import split_type
from sardonyx._measure.agreement import difference

# The bits are the same unless an instruction set was left out.
_TOLERANCE = 1e-4
# For the dimensions that a model leaves open. Images of one pixel are too small for most networks.
_TRIAL_SIZES = (1, 64)


@dataclass(frozen=True)
class Outcome:
    tensors: list[NDArray[Any]]
    steps: set[str]


@dataclass(frozen=True)
class Prover:
    model: Path
    #: None only loads the model.
    feed: dict[str, Any] | None

    def run(self, program: Program) -> Outcome:
        with tempfile.TemporaryDirectory() as scratch:
            command = [
                *program(self.model),
                self.model,
                f"{scratch}/trace",
                "load" if self.feed is None else "run",
            ]
            for number, (name, array) in enumerate((self.feed or {}).items()):
                file = Path(scratch, str(number))
                texts = (f"{text}\0".encode() for text in array.flat)
                file.write_bytes(b"".join(texts) if array.dtype.kind in "OU" else array.tobytes())
                command += [name, " ".join(map(str, array.shape)), str(file)]
            result = subprocess.run(command, capture_output=True, check=False)
            if result.returncode != 0:
                raise CommandError(result.stderr.decode(errors="replace").strip() or "It crashed.")
            events = json.loads(next(Path(scratch).glob("trace*")).read_bytes())
        steps = {event["args"]["op_name"] for event in events if "op_name" in event.get("args", {})}
        return Outcome(list(_tensors_in(result.stdout)), steps)


def _tensors_in(output: bytes) -> Iterator[NDArray[Any]]:
    while output:
        header, _, output = output.partition(b"\n")
        element, *numbers = header.decode().split()
        size, *shape = map(int, numbers)
        content, output = output[:size], output[size:]
        if element == "string":
            yield np.array(content.split(b"\0")[:-1], object).reshape(shape)
        else:
            yield np.frombuffer(content, _native.dtype_named(element)).reshape(shape)


def _candidate_feeds(model: Path) -> Iterator[dict[str, Any] | None]:
    inputs = _native.summarize_model(model)["inputs"]
    if any(split_type(info["type"])[0] != "tensor" for info in inputs):
        yield None
    elif model.with_suffix(".npz").exists():
        yield build_feed(model, [str(model.with_suffix(".npz"))], None)
    else:
        for size in _TRIAL_SIZES:
            shapes = []
            for info in inputs:
                # The first axis is nearly always the batch.
                axes = enumerate(info["shape"] or ())
                sizes = [n if isinstance(n, int) and n >= 0 else size if axis else 1 for axis, n in axes]
                shapes.append(f"{info['name']}={sizes}")
            yield build_feed(model, None, shapes)


def working_feed(model: Path) -> dict[str, Any] | None:
    """Inputs on which the full build runs the model; None if they are not all tensors."""
    session, problem = InferenceSession(model, providers=["CPUExecutionProvider"]), None
    for feed in _candidate_feeds(model):
        try:
            if feed is not None:
                session.run(None, feed)
        except Error as error:
            problem = error
        else:
            return feed
    raise CommandError(
        f"Even the full build cannot run {model} on the inputs at hand: {problem}\n"
        f"Save inputs that it takes as {model.with_suffix('.npz')}."
    )


def _verdicts(prover: Prover, reduced: Program, full: Program) -> Iterator[tuple[str, str]]:
    """What to say of the model, and in which colour."""
    expected = prover.run(full)
    try:
        actual = prover.run(reduced)
    except CommandError as error:
        raise CommandError(f"The reduced build cannot run {prover.model}: {error}") from None
    apart = difference(actual.tensors, expected.tensors)
    if prover.feed is None:
        yield "loads. It was not run, since it has inputs that are not tensors.", ""
    elif apart <= _TOLERANCE:
        yield "runs, with the full build's results.", ""
    elif difference(prover.run(full).tensors, expected.tensors) > 0:
        yield "runs. Its results are random, so they were not compared.", ""
    else:
        raise CommandError(
            f"The reduced build's results for {prover.model} are {apart:.1e} from the full build's."
        )
    if actual.steps != expected.steps:
        others = ", ".join(sorted(actual.steps ^ expected.steps))
        yield f"may be slower than on the full build, whose steps differ in {others}.", "yellow"


def prove(feeds: dict[Path, dict[str, Any] | None], programs: list[tuple[Program, Program]]) -> None:
    for model, feed in feeds.items():
        verdicts = (verdict for pair in programs for verdict in _verdicts(Prover(model, feed), *pair))
        for text, colour in dict.fromkeys(verdicts):
            say(f"{model}: {text}", colour)
