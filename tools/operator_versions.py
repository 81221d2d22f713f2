"""Generates src/onnx/operator_versions.txt: the versions of each operator, and their attributes' defaults.

The standard's come from the installed onnx, and ONNX Runtime's own from the installed onnxruntime.
"""

import re
import runpy
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from sardonyx._operator_config import LAYOUT_DOMAINS

ROOT = Path(__file__).resolve().parents[1]
TABLE = ROOT / "src/onnx/operator_versions.txt"
HEADER = """\
# Written by tools/operator_versions.py. A row holds an operator's domain and name, the opsets that
# changed it, the most inputs that those versions take, their attributes with any defaults, and the type
# parameters of their inputs and outputs.
"""


def spelled(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(spelled, value)) + ","
    if isinstance(value, bytes):
        assert not re.search(rb"""[ ,;|@'"\\]""", value), value
        return f"'{value.decode()}'"
    if isinstance(value, float):
        # The exponent tells the reader that it is a float.
        mantissa, exponent = np.format_float_scientific(np.float32(value), trim="-").split("e")
        whole, _, fraction = mantissa.partition(".")
        return f"{whole}{fraction}e{int(exponent) - len(fraction)}"
    return str(value)


def type_parameters(values: Iterable[Any]) -> str:
    """onnx and onnxruntime spell the member differently."""
    types = [(getattr(value, "type_str", None) or value.typeStr, value.name) for value in values]
    return " ".join(name if "(" in parameter else parameter for parameter, name in types)


def rows(schemas: Iterable[Any], default_of: Callable[[Any], onnx.AttributeProto]) -> list[str]:
    versions = defaultdict(list)
    for schema in sorted(schemas, key=lambda schema: (schema.domain, schema.name, schema.since_version)):
        words = []
        for name, attribute in sorted(schema.attributes.items()):
            default = default_of(attribute)
            value = onnx.helper.get_attribute_value(default) if default.type else []
            words.append(name if value == [] else f"{name}={spelled(value)}")
        types = f"{type_parameters(schema.inputs)}>{type_parameters(schema.outputs)}"
        key = (schema.domain, schema.name, schema.max_input, " ".join(words), types)
        versions[key].append(schema.since_version)
    return [
        f"{domain}|{name}|{' '.join(map(str, opsets))}|{inputs}|{attributes}|{types}"
        for (domain, name, inputs, attributes, types), opsets in versions.items()
    ]


def standard_rows() -> list[str]:
    newest = int(re.findall(r"kNewestOpset = (\d+)", (ROOT / "src/onnx/upgrade.h").read_text())[0])
    schemas = [
        schema for schema in onnx.defs.get_all_schemas_with_history() if schema.since_version <= newest
    ]
    return rows(schemas, lambda attribute: attribute.default_value)


def peer_rows() -> list[str]:
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    supported = runpy.run_path(str(ROOT / "tools/operator_docs.py"))["operators"]()
    standard = {(s.domain, s.name, s.since_version) for s in onnx.defs.get_all_schemas_with_history()}
    schemas = [
        schema
        for schema in get_all_operator_schema()
        if schema.name in supported.get(schema.domain or "ai.onnx", ())
        and schema.domain not in LAYOUT_DOMAINS  # Every reduced build would carry their rows.
        and (schema.domain, schema.name, schema.since_version) not in standard
    ]
    return rows(schemas, lambda attribute: onnx.AttributeProto.FromString(attribute._default_value))


if __name__ == "__main__":
    TABLE.write_text("\n".join([HEADER, *standard_rows(), "", *peer_rows(), ""]))
