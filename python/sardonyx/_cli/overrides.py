"""`--set` and `--provider`, which configure the sessions of an unchanged program."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import typer

import sardonyx
from sardonyx._cli import arguments
from sardonyx._cli.terminal import CommandError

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

#: src/session/config/overrides.h describes it.
_VARIABLE = "SARDONYX_OVERRIDES"


@dataclass(frozen=True)
class Overrides:
    variables: dict[str, str]
    labels: set[str]


def parse_overrides(entries: Sequence[str] | None, providers: Sequence[str] | None) -> Overrides:
    lines = [*map(_entry, entries or ()), *map(_provider, providers or ())]
    if not lines:
        return Overrides({}, set())
    if any(set(field) & set("\t\n") for line in lines for field in line):
        raise CommandError("--set and --provider cannot hold a tab or a line break.")
    # What is set for one model comes last, and so wins.
    lines.sort(key=lambda line: bool(line[0]))
    text = "\n".join(filter(None, [os.environ.get(_VARIABLE), *map("\t".join, lines)]))
    return Overrides({_VARIABLE: text}, {line[0] for line in lines if line[0]})


def _entry(text: str) -> list[str]:
    scoped_key, sign, value = text.partition("=")
    label, _, key = scoped_key.rpartition(":")
    if not (key and sign):
        raise CommandError(
            f"--set takes KEY=VALUE or LABEL:KEY=VALUE, such as session.intra_op_num_threads=2; got '{text}'."
        )
    return [label, "set", key, value]


def _provider(text: str) -> list[str]:
    head, sign, _ = text.partition("=")
    scoped_name = head.rpartition(":")[0] if sign else head
    label, _, short_name = scoped_name.rpartition(":")
    name, options = arguments.provider(short_name + text[len(scoped_name) :])
    known = [device.ep_name for device in sardonyx.get_ep_devices()]
    # A full name may be that of a plugin which the program registers itself.
    if name != "fastest" and name not in known and not name.endswith("ExecutionProvider"):
        raise CommandError(
            f"--provider {text}: no provider with a device is called '{name}'. There are "
            f"{', '.join(dict.fromkeys(known))} and fastest; `sardonyx devices` says why there are no more."
        )
    return [label, "provider", name, *(field for pair in options.items() for field in pair)]
