"""Turns an operator config into the CMake variables that cmake/Reduce.cmake reads."""

import argparse
import sys
import types
from collections import defaultdict
from pathlib import Path

if __name__ == "__main__":
    # The package cannot be imported before it is built, so it is given a bare stand-in.
    _ROOT = Path(__file__).resolve().parents[2]
    sys.modules["sardonyx"] = types.ModuleType("sardonyx")
    sys.modules["sardonyx"].__path__ = [str(_ROOT / "python" / "sardonyx")]
    sys.path[0] = str(_ROOT / "tools")

from reduction.needs import needs_of
from reduction.sources import DOMAINS, read_sources, short_name, source_of_operator
from sardonyx._operator_config import (
    LAYOUT_DOMAINS,
    TRANSLATED,
    ConfigError,
    Operator,
    OperatorConfig,
    read_config,
)

#: The C++ types that `dispatch_kept` can leave out, as ElementType names them. The others are always kept:
#: shapes, indices and conditions are made of them, and narrow floats are computed as float.
_OPTIONAL_TYPES = {
    "double": "kDouble",
    "int8_t": "kInt8",
    "int16_t": "kInt16",
    **{f"uint{bits}_t": f"kUint{bits}" for bits in (8, 16, 32, 64)},
}
_BYTES = {"int8_t", "uint8_t"}
#: These look their operators up by name, so the linker cannot tell which are unused.
_TABLES_OF_FUNCTIONS = ("ops/elementwise/unary.cc", "ops/elementwise/binary.cc")


def known_operators() -> dict[Operator, str]:
    """Each operator's short name."""
    parts = [name.rpartition(".") for name in source_of_operator()]
    return {
        Operator(DOMAINS[prefix or "onnx"], name): short_name(prefix or "onnx", name)
        for prefix, _, name in parts
    }


def listed_types(config: OperatorConfig) -> dict[str, set[str] | None]:
    """The types of each operator that the config lists, by short name; None for all."""
    known = known_operators()
    if config.keeps_everything:
        return dict.fromkeys(known.values(), config.global_types)
    listed: dict[str, set[str] | None] = {}
    for operator, names in config.types_by_operator().items():
        for successor in TRANSLATED[operator].split() if operator in TRANSLATED else [known[operator]]:
            earlier = listed.get(successor, names)
            listed[successor] = None if earlier is None or names is None else earlier | names
    return listed


def dropped_types(listed: dict[str, set[str] | None], operators: set[str]) -> dict[str, set[str]]:
    """For each source, the types that none of its operators needs."""
    lists = [names for names in listed.values() if names is not None]
    if not lists:
        return {}
    # An operator that only rewrites add meets the types of those that it stands for.
    anywhere = set[str]().union(*lists)
    kept: dict[str, set[str]] = defaultdict(set)
    for name in operators:
        names = listed.get(name, anywhere)
        kept[source_of_operator()[name].path] |= _OPTIONAL_TYPES.keys() if names is None else names
    # Bools and narrow integers are converted as bytes, and an old opset's attribute as a double.
    kept[source_of_operator()["Cast"].path] |= _BYTES | {"double"}
    # Rewrites move operators to the quantised side of a conversion.
    always = _BYTES if operators & {"QuantizeLinear", "DequantizeLinear"} else set()
    return {path: _OPTIONAL_TYPES.keys() - names - always for path, names in kept.items()}


def _unneeded_in(folder: str, *, is_needed: bool) -> set[str]:
    """Either the folder's code, or what stands in for it."""
    paths = {path for path in read_sources() if path.startswith(folder) and path.endswith(".cc")}
    return {path for path in paths if path.endswith("/absent.cc") == is_needed}


def unneeded_layout_sources(config: OperatorConfig) -> set[str]:
    """Of the code that undoes ONNX Runtime's layouts."""
    is_needed = config.keeps_everything or any(each.domain in LAYOUT_DOMAINS for each, _ in config.uses)
    return _unneeded_in("onnx/ort_layouts/", is_needed=is_needed)


def cmake_plan(config: OperatorConfig, *, vulkan: bool) -> str:
    listed = listed_types(config)
    needs = needs_of(listed)
    every_source = {path for path in read_sources() if path.endswith(".cc")}
    skips_rows = "sardonyx.NeededRows" in needs.operators
    replaced = unneeded_layout_sources(config) | _unneeded_in("providers/cpu/rows/", is_needed=skips_rows)
    variables = {
        "kept_ops": sorted(name if "." in name else f"onnx.{name}" for name in needs.operators),
        "kept_rules": [rule.name for rule in needs.rules],
        "unneeded_sources": sorted(every_source - needs.sources(vulkan=vulkan, without=replaced)),
    }
    for path, names in dropped_types(listed, needs.operators).items():
        variables[f"dropped_types_{path}"] = sorted(_OPTIONAL_TYPES[name] for name in names)
    for path in _TABLES_OF_FUNCTIONS:
        variables[f"dropped_ops_{path}"] = sorted({*read_sources()[path].operators} - needs.operators)
    return "".join(f"set({name} {' '.join(values)})\n" for name, values in sorted(variables.items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--vulkan", action="store_true", help="keep the sources that its provider refers to")
    options = parser.parse_args()
    try:
        print(cmake_plan(read_config(options.config, known_operators()), vulkan=options.vulkan), end="")
    except ConfigError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
