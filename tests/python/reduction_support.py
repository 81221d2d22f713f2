"""Foresees, with the full build, what a reduced build would lack for a model."""

import functools
import re

from reduction.needs import needs_of
from reduction.plan import listed_types
from reduction.sources import read_sources
from sardonyx import _native
from sardonyx._operator_config import Operator, OperatorConfig


@functools.cache
def _rewrites_of_rules():
    return set().union(*(source.names for source in read_sources().values() if source.rules))


def missing_from_reduced_build(model):
    """The operators and rewrites that the full build uses on a model, and its own config would not keep."""
    config = OperatorConfig()
    for use in _native.summarize_model(model)["operators"]:
        config.add(Operator(use["domain"], use["name"]), use["opset"])
    needs = needs_of(listed_types(config))
    graph = _native.print_optimized_graph(model, _native.Options())
    operators = set(re.findall(r" = ([\w.]+)\((?=.*  # |.*\)$)", graph, re.MULTILINE))
    notes = _native.Model(model, _native.Options()).rewrites()
    applied = {note["rule"] for note in notes if not note["declined_because"]} & _rewrites_of_rules()
    return (operators - needs.operators) | applied.difference(
        *(read_sources()[rule.path].names for rule in needs.rules)
    )
