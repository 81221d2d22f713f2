"""`sardonyx verify`."""

import dataclasses
import enum
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from sardonyx._cli import arguments, terminal, units
from sardonyx._cli.bisection import first_faulty
from sardonyx._cli.feeds import build_feed, shapes_of
from sardonyx._cli.model_files import locate_model
from sardonyx._measure.judgement import STRICT, Case, Comparison, judge, output_names
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX, Runtime, is_installed


class Reference(enum.Enum):
    PLAIN = "plain"
    ONNXRUNTIME = ONNXRUNTIME


@dataclasses.dataclass(frozen=True)
class Fault:
    value: str
    node: str
    op_type: str
    comparison: Comparison
    #: Inner values whose exposure, by blocking a fusion, makes the outputs right.
    vanishes_with: list[str]


#: Runs a model both ways, and compares each output.
Compare: TypeAlias = Callable[[Path], list[Comparison]]


def verify(
    model: arguments.Model,
    inputs: arguments.Inputs = None,
    shapes: arguments.Shapes = None,
    vs: Annotated[
        Reference, typer.Option(help="What to compare with: Sardonyx or onnxruntime, without optimisation.")
    ] = Reference.PLAIN,
    tolerance: arguments.Tolerance = None,
    threads: arguments.Threads = None,
    as_json: arguments.Json = False,
) -> None:
    """Check the optimised run, and name the first value that diverges or turns NaN."""
    if tolerance:
        arguments.require_positive(tolerance, "--tolerance")
    if vs is Reference.ONNXRUNTIME:
        arguments.require_package(ONNXRUNTIME, "--vs onnxruntime")
    path = locate_model(model)
    feed = build_feed(path, inputs, shapes)
    standard = STRICT.unless_given(tolerance)
    ours = Runtime.named(SARDONYX)
    reference = ours if vs is Reference.PLAIN else Runtime.named(ONNXRUNTIME)

    def compare(file: Path) -> list[Comparison]:
        actual = ours.load(file, threads or 0)(feed)
        try:
            expected = reference.load(file, threads or 0, optimize=False)(feed)
        except Exception as error:  # noqa: BLE001
            raise terminal.CommandError(f"The {vs.value} run failed: {error}") from None
        names = output_names(file)
        (judged,) = judge(file, [Case.of(feed, names, actual, expected)], standard, reference.name)
        return [judged[name] for name in names]

    with terminal.progress("Comparing outputs"):
        outputs = dict(zip(output_names(path), compare(path), strict=True))
    passed = not any(each.diverges or each.has_nan for each in outputs.values())
    fault = None
    if not passed and is_installed("onnx"):
        with terminal.progress("Searching for the first wrong value"):
            fault = find_fault(path, outputs, compare)

    if as_json:
        setting = {"inputs": shapes_of(feed), "reference": vs.value, "tolerance": standard.tolerance}
        found = {
            "passed": passed,
            "outputs": {name: dataclasses.asdict(each) for name, each in outputs.items()},
            "first_fault": dataclasses.asdict(fault) if fault else None,
        }
        terminal.show_json(setting | found)
    else:
        rows = [(name, units.difference(each.difference), _verdict(each)) for name, each in outputs.items()]
        title = f"Optimised against {vs.value}, on {units.inputs(shapes_of(feed))}"
        terminal.show_table(title, ["Output", ">Difference", "Verdict"], rows)
        if passed and any(each.is_sensitive for each in outputs.values()):
            terminal.say(
                "All outputs agree as closely as the model's own sensitivity to rounding allows.", "green"
            )
        elif passed:
            terminal.say(f"All outputs agree to {standard.tolerance:g} of their largest element.", "green")
        else:
            terminal.say(_explanation(fault), "red")
    raise typer.Exit(0 if passed else 1)


def find_fault(model: Path, outputs: dict[str, Comparison], compare: Compare) -> Fault | None:
    """Traces a wrong output back through the main graph. Gives None if no node computes it."""
    from sardonyx._cli.exposure import ExposableModel

    # A NaN that the reference has too is the model's own, and matters only where nothing diverges.
    diverging = any(each.diverges for each in outputs.values())

    def is_wrong(comparison: Comparison) -> bool:
        return comparison.diverges if diverging else comparison.has_nan

    seen = dict(outputs)
    vanishes_with = []
    with tempfile.TemporaryDirectory() as scratch:
        exposable = ExposableModel(model, Path(scratch))

        # One value at a time, because exposing a value blocks the fusion that would swallow it.
        def is_faulty(name: str) -> bool:
            if name not in seen:
                file, position = exposable.exposing(name)
                comparisons = compare(file)
                seen[name] = comparisons[position]
                if not any(map(is_wrong, comparisons)):
                    vanishes_with.append(name)
            return is_wrong(seen[name])

        start = next(
            (name for name in exposable.parents if name in outputs and is_wrong(outputs[name])), None
        )
        if start is None:
            return None
        value = first_faulty(start, exposable.parents, is_faulty)
    node = exposable.producers[value]
    return Fault(value, node.name, node.op_type, seen[value], vanishes_with)


def _verdict(comparison: Comparison) -> str:
    if comparison.diverges:
        return "DIVERGES, with NaN" if comparison.has_nan else "DIVERGES"
    if comparison.has_nan:
        return "NaN in both runs"
    return f"agrees; {comparison.excuse}" if comparison.is_sensitive else "agrees"


def _explanation(fault: Fault | None) -> str:
    if fault is None:
        hint = "" if is_installed("onnx") else " To find the first wrong value, run `pip install onnx`."
        return f"The outputs are not sound.{hint}"
    origin = f"'{fault.value}', from {fault.op_type}" + (f" node '{fault.node}'" if fault.node else "")
    if not fault.comparison.diverges:
        return (
            f"The first value with NaN is {origin}. Both runs have it, so look at the model and its inputs."
        )
    apart = fault.comparison.difference
    how = f"by {units.difference(apart)}" if math.isfinite(apart) else "in shape, type, text, NaN or infinity"
    explanation = f"The first value that diverges is {origin}. It differs {how}."
    if fault.vanishes_with:
        kept = ", ".join(f"'{name}'" for name in fault.vanishes_with)
        explanation += (
            f"\nThe fault vanishes when {kept} is kept as an output: a fusion across it is the cause."
        )
    return explanation
