"""What the engine's sources declare, name and include."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "src"

#: Each domain by the name that SARDONYX_OP gives it.
DOMAINS = {
    prefix: domain or "ai.onnx"
    for prefix, domain in re.findall(
        r'string_view ([a-z]+) = "([a-z.]*)";', (SOURCES / "graph" / "op_def.h").read_text(encoding="utf-8")
    )
}


@dataclass(frozen=True)
class Source:
    """Operators go by their short names, as in the sources: "Add", "microsoft.Gelu"."""

    #: Relative to src/.
    path: str
    operators: list[str]
    rules: list[str]
    includes: list[str]
    #: Every string that could be an operator's name.
    names: set[str]
    #: The operators that it adds to graphs by name.
    emitted: set[str]
    expands: bool


def short_name(prefix: str, name: str) -> str:
    return name if prefix == "onnx" else f"{prefix}.{name}"


@functools.cache
def read_sources() -> dict[str, Source]:
    files = sorted(path for path in SOURCES.rglob("*") if path.suffix in (".cc", ".h"))
    return {source.path: source for source in map(_read, files)}


@functools.cache
def source_of_operator() -> dict[str, Source]:
    return {name: source for source in read_sources().values() for name in source.operators}


def _read(path: Path) -> Source:
    text = path.read_text(encoding="utf-8")
    declared = re.findall(r"^SARDONYX_OP\(\s*(\w+),\s*(\w+)", text, re.MULTILINE)
    first_arguments = " ".join(re.findall(r"\bemit(?:_many)?\(([^,;]*),", text))
    return Source(
        path=path.relative_to(SOURCES).as_posix(),
        operators=[short_name(*each) for each in declared],
        rules=re.findall(r"^SARDONYX_RULE\((\w+)", text, re.MULTILINE),
        includes=re.findall(r'^#include "([^"]+)"', text, re.MULTILINE),
        names=set(re.findall(r'"([\w.]+)"', text)),
        emitted=set(re.findall(r'"([\w.]+)"', first_arguments)),
        expands="Composite<" in text or "expand(Builder&" in text,
    )
