"""Arguments and options that several commands take."""

import math
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import typer

import sardonyx
from sardonyx import _native
from sardonyx._cli.terminal import CommandError
from sardonyx._measure.runtimes import is_installed, is_stand_in

Model: TypeAlias = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="An .onnx or .ort file, or hf:OWNER/REPO/FILE on the Hugging Face Hub."
    ),
]
Inputs: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="NAME=FILE",
        help="Inputs from an .npy, .npz, .pb or .json file, or as JSON in place. Repeatable. NAME= may be "
        "left out where the file has names or the model has one input.",
    ),
]
Shapes: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        "-s",
        metavar="NAME=SIZES",
        help="Generate inputs with these sizes: pixels=1,3,224,224 for an input, or batch=8 for a named "
        "dimension. Repeatable. Sizes left open are 1.",
    ),
]
Threads: TypeAlias = Annotated[
    int | None, typer.Option("--threads", "-t", min=1, help="Threads that work on a run.")
]
Tolerance: TypeAlias = Annotated[
    float | None,
    typer.Option(
        help="The largest acceptable difference, as a share of a value's largest element. Without it, "
        "the model's own sensitivity to rounding is allowed for.",
    ),
]
Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


def thread_counts(text: str) -> list[int]:
    return whole_numbers(text, "--threads", "1,2,4")


def whole_numbers(text: str, option: str, example: str) -> list[int]:
    numbers = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and int(part) > 0 for part in numbers):
        raise CommandError(f"{option} takes positive whole numbers, such as {example}; got '{text}'.")
    return sorted(set(map(int, numbers)))


def pairs(texts: Sequence[str], option: str) -> dict[str, str]:
    split = [text.partition("=") for text in texts]
    for text, (key, sign, _) in zip(texts, split, strict=True):
        if not (key and sign):
            raise CommandError(f"{option} takes pairs such as name=value; got '{text}'.")
    return {key: value for key, _, value in split}


def provider_names() -> list[str]:
    return [device.ep_name for device in sardonyx.get_ep_devices()]


def provider(text: str) -> tuple[str, dict[str, str]]:
    return _native.parse_provider(text, provider_names())


def require_positive(value: float, option: str) -> None:
    if not 0 < value < math.inf:
        raise CommandError(f"{option} takes a positive number; got {value}.")


def require_package(package: str, purpose: str) -> None:
    if is_stand_in(package):
        raise CommandError(
            f"{purpose} needs Microsoft's {package}, but here that name is Sardonyx's stand-in. Use an "
            "environment without the stand-in, and not under `sardonyx exec`."
        )
    if not is_installed(package):
        raise CommandError(f"{purpose} needs the {package} package: run `pip install {package}`.")
