"""`--set` and `--provider`, which configure the sessions of an unchanged program."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import typer

from sardonyx import _native
from sardonyx._cli import arguments

Entries: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="[LABEL:]KEY=VALUE",
        help="A config entry for Sardonyx's sessions, or for those of the model whose file has the stem "
        "LABEL. Repeatable.",
    ),
]
Providers: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--provider",
        "-p",
        metavar="[LABEL:]NAME[:KEY=VALUE,...]",
        help="A provider in place of the program's, with the CPU behind it. Repeatable, best first.",
    ),
]


@dataclass(frozen=True)
class Overrides:
    variables: dict[str, str]
    labels: set[str]


def parse_overrides(entries: Sequence[str] | None, providers: Sequence[str] | None) -> Overrides:
    known = arguments.provider_names() if providers else []  # Asking loads their drivers.
    variables, labels = _native.parse_overrides(entries or (), providers or (), known, os.environ)
    return Overrides(variables, set(labels))
