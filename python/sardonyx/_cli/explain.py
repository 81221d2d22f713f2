"""`sardonyx explain`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import sardonyx
from sardonyx import _native
from sardonyx._cli import arguments, picture, terminal, units
from sardonyx._cli.model_files import locate_model
from sardonyx._cli.output_files import replacing
from sardonyx._cli.terminal import CommandError

_POLICIES = sardonyx.OrtExecutionProviderDevicePolicy.__members__
_PICTURES = {".svg": picture.as_svg, ".dot": picture.as_dot}


def explain(
    model: arguments.Model,
    providers: Annotated[
        list[str] | None,
        typer.Option(
            "--provider",
            "-p",
            metavar="NAME[:KEY=VALUE,...]",
            help="A provider, such as vulkan:device_id=1, or fastest. Repeatable, in order of preference.",
        ),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Choose the device by a policy, such as PREFER_GPU.")
    ] = None,
    fallback: Annotated[
        bool, typer.Option("--fallback", help="Let the CPU take what the providers cannot.")
    ] = False,
    label: Annotated[
        str | None, typer.Option(help="The model's label for registrations. Defaults to the file's stem.")
    ] = None,
    entries: Annotated[
        list[str] | None, typer.Option("--config", metavar="KEY=VALUE", help="A config entry. Repeatable.")
    ] = None,
    dimensions: Annotated[
        list[str] | None, typer.Option("--dim", metavar="NAME=SIZE", help="Fix a free dimension. Repeatable.")
    ] = None,
    graph: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the graph, coloured by provider, as .svg or .dot."),
    ] = None,
    as_json: arguments.Json = False,
) -> None:
    """Show where each node would run and why, and what is copied between devices."""
    if graph is not None and graph.suffix.lower() not in _PICTURES:
        raise CommandError(f"--graph takes a file that ends in .svg or .dot; got '{graph}'.")
    if providers and policy:
        raise CommandError("Give --provider or --policy, not both.")
    path, options = locate_model(model), _options(policy, entries or (), dimensions or ())
    listed = [arguments.provider(text) for text in providers or ()]

    needs_fallback = False
    with terminal.progress("Loading the model"):
        try:
            session = sardonyx.InferenceSession(path, options, listed, fallback=fallback, label=label)
        except sardonyx.NotImplemented:
            # The nodes that the providers cannot run are what the user has come to see.
            session = sardonyx.InferenceSession(path, options, listed, fallback=True, label=label)
            needs_fallback = True
    explanation = session._sess.explanation()

    if graph is not None:
        with replacing(graph) as file:
            file.write(_PICTURES[graph.suffix.lower()](explanation["nodes"], explanation["links"]).encode())
    if as_json:
        chain = session.get_provider_options()
        terminal.show_json({"providers": chain, "needs_fallback": needs_fallback, **explanation})
        return
    _show(explanation, session.get_provider_options())
    if needs_fallback:
        terminal.say("These providers cannot run every node, so a session needs fallback=True.", "red")


def _options(
    policy: str | None, entries: Sequence[str], dimensions: Sequence[str]
) -> sardonyx.SessionOptions:
    options = sardonyx.SessionOptions()
    if policy is not None:
        if policy.upper() not in _POLICIES:
            raise CommandError(f"--policy takes one of {', '.join(_POLICIES)}; got '{policy}'.")
        options.set_provider_selection_policy(_POLICIES[policy.upper()])
    for key, value in arguments.pairs(entries, "--config").items():
        options.add_session_config_entry(key, value)
    for name, size in arguments.pairs(dimensions, "--dim").items():
        if not size.isdecimal():
            raise CommandError(f"--dim takes a whole number, as in {name}=8; got '{size}'.")
        options.add_free_dimension_override_by_name(name, int(size))
    return options


def _show(explanation: _native.Explanation, chain: dict[str, dict[str, str]]) -> None:
    nodes, copies = explanation["nodes"], explanation["copies"]
    terminal.show_table(
        "Nodes",
        ["Name", "Operator", "Provider", ">Partition", "Reason"],
        [
            (
                f"{node['subgraph']}: {node['name']}" if node["subgraph"] else node["name"],
                node["op_type"],
                node["provider"],
                node["partition"] or "",
                node["reason"],
            )
            for node in nodes
        ],
    )
    if copies:
        terminal.show_table(
            "Copies in each run",
            ["Value", "Type", ">Size", "From", "To", ">Partition"],
            [
                (
                    each["value"],
                    each["type"],
                    units.size(each["bytes"]),
                    each["source"],
                    each["target"],
                    each["partition"],
                )
                for each in copies
            ],
        )
    if explanation["entries"]:
        rows = [(entry["key"], entry["value"], entry["origin"]) for entry in explanation["entries"]]
        terminal.show_table("Config entries", ["Key", "Value", "From"], rows)
    counts = Counter(node["provider"] for node in nodes)
    terminal.show_table(
        "Providers",
        ["Name", ">Nodes", "Options"],
        [
            (name, counts[name], ", ".join(f"{key}={value}" for key, value in chain.get(name, {}).items()))
            for name in {**chain, **counts}
        ],
    )
    for note in explanation["notes"]:
        terminal.say(note)
