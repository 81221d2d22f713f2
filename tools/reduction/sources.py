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
class Rule:
    """A `RuleDeclaration` of src/optimize/rule.h."""

    name: str
    #: Its file, relative to src/.
    path: str
    #: It is kept if a graph can hold one operator of each of these.
    needs: list[set[str]]
    emits: set[str]


@dataclass(frozen=True)
class Source:
    """Operators go by their short names, as in the sources: "Add", "microsoft.Gelu"."""

    #: Relative to src/.
    path: str
    operators: list[str]
    rules: list[Rule]
    includes: list[str]
    #: Every string that could be an operator's name.
    names: set[str]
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


def operators_in(expression: str, text: str = "") -> set[str]:
    """Of C++ string literals, or of a constant that `text` or a header of the rules defines as such."""
    if not expression.startswith('"'):
        headers = [SOURCES / "optimize/rule.h", *(SOURCES / "optimize/rules").glob("*.h")]
        visible = text + "".join(header.read_text(encoding="utf-8") for header in headers)
        definition = re.search(rf'string_view {re.escape(expression)} =\s*("[^;]*);', visible)
        if not definition:
            raise ValueError(
                f"a rule declares {expression}, which is neither a literal nor a constant of one"
            )
        expression = definition[1]
    return set(re.sub(r'["\s]', "", expression).split("|"))


def _rules(path: str, text: str) -> list[Rule]:
    rules = []
    for name, declaration in re.findall(r"^SARDONYX_RULE\((\w+)([^)]*)\)", text, re.MULTILINE):
        fields = {
            field: [operators_in(each.strip(), text) for each in value.strip("{}").split(",")]
            for field, value in re.findall(r"\.(\w+) =\s*(\{[^}]*\}|[^,]*)", declaration)
        }
        needs = fields.get("needs", []) + fields.get("kept_with", [])
        rules.append(Rule(name, path, needs, set[str]().union(*fields.get("emits", []))))
    return rules


def _read(path: Path) -> Source:
    text = path.read_text(encoding="utf-8")
    declared = re.findall(r"^SARDONYX_OP\(\s*(\w+),\s*(\w+)", text, re.MULTILINE)
    name = path.relative_to(SOURCES).as_posix()
    return Source(
        path=name,
        operators=[short_name(*each) for each in declared],
        rules=_rules(name, text),
        includes=re.findall(r'^#include "([^"]+)"', text, re.MULTILINE),
        names=set(re.findall(r'"([\w.]+)"', text)),
        expands="Composite<" in text or "expand(Builder&" in text,
    )
