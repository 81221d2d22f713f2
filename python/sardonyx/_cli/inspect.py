"""`sardonyx inspect`."""

from __future__ import annotations

from typing import Annotated

import typer

from sardonyx import _native
from sardonyx._cli import arguments, terminal, units
from sardonyx._cli.model_files import locate_model


def inspect(
    model: arguments.Model,
    optimized: Annotated[
        bool, typer.Option("--optimized", help="Print the graph as it would run, a node a line.")
    ] = False,
    as_json: arguments.Json = False,
) -> None:
    """Show a model's inputs, outputs and operators."""
    path = locate_model(model)
    with terminal.progress("Reading the model"):
        summary = _native.summarize_model(path)
        graph = _native.print_optimized_graph(path, _native.Options()) if optimized else None
    if as_json:
        terminal.show_json({**summary, "optimized_graph": graph} if optimized else summary)
    elif graph is not None:
        print(terminal.printable(graph.rstrip("\n")))
    else:
        _show_summary(model, summary)


def _show_summary(model: str, summary: _native.ModelSummary) -> None:
    metadata = summary["metadata"]
    facts = [
        ("Graph", metadata["graph_name"]),
        ("Producer", f"{metadata['producer_name']} {metadata['producer_version']}".strip()),
        ("Description", units.shortened(metadata["description"])),
        ("IR version", summary["ir_version"]),
        (
            "Opsets",
            ", ".join(f"{domain} {opset}" for domain, opset in summary["opsets"].items()),
        ),
        ("Parameters", f"{summary['parameter_count']:,} ({units.size(summary['parameter_bytes'])})"),
        *((key, units.shortened(value)) for key, value in metadata["custom_metadata_map"].items()),
    ]
    terminal.show_table(model, ["", ""], [fact for fact in facts if fact[1]])
    for title, values in (("Inputs", summary["inputs"]), ("Outputs", summary["outputs"])):
        rows = [(info["name"], info["type"], units.shape(info["shape"])) for info in values]
        terminal.show_table(title, ["Name", "Type", "Shape"], rows)

    operators = sorted(summary["operators"], key=lambda use: (use["supported"], -use["count"], use["name"]))
    terminal.show_table(
        "Operators",
        ["Name", "Domain", ">Opset", ">Nodes", "Supported"],
        [
            (use["name"], use["domain"], use["opset"], use["count"], "yes" if use["supported"] else "NO")
            for use in operators
        ],
    )
    if lacking := [use["name"] for use in operators if not use["supported"]]:
        terminal.say(f"This build cannot run the model. It lacks {', '.join(lacking)}.", "red")
