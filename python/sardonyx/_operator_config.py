"""ONNX Runtime's format for the operators of a reduced build. See docs/users/reduced-builds.md.

The build reads configs before anything is compiled, so this module needs the standard library alone.
"""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

DEFAULT_DOMAIN = "ai.onnx"
_GLOBAL_TYPES = "!globally_allowed_types"
_ALL_IF_NONE = "!no_ops_specified_means_all_ops_are_required"

#: ONNX's name for each of the C++ names that configs use.
TYPE_NAMES = {
    **{name: name for name in ("float", "double", "bool")},
    **{f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{
        f"Float8{kind}": f"float8{kind.lower()}"
        for kind in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0")
    },
    "std::string": "string",
    "MLFloat16": "float16",
    "BFloat16": "bfloat16",
    "Float4E2M1x2": "float4e2m1",
    "Int4x2": "int4",
    "UInt4x2": "uint4",
    "Int2x4": "int2",
    "UInt2x4": "uint2",
}


class ConfigError(Exception):
    """The message names the cause, and the file and line if there is one."""


class Operator(NamedTuple):
    domain: str
    name: str


#: The domains in which ONNX Runtime's optimiser writes its layouts of images.
BLOCKED, CHANNELS_LAST = LAYOUT_DOMAINS = ("com.microsoft.nchwc", "com.ms.internal.nhwc")
_POOLS = ("AveragePool", "GlobalAveragePool", "MaxPool")

#: What no build has as an operator, and the standard ones that the reader may put in its place.
TRANSLATED = {
    Operator(DEFAULT_DOMAIN, "Constant"): "",
    Operator(DEFAULT_DOMAIN, "Scatter"): "ScatterElements",
    Operator(DEFAULT_DOMAIN, "Upsample"): "Resize",
    Operator(BLOCKED, "Conv"): "Add Clip Conv HardSigmoid HardSwish LeakyRelu Mul Relu Sigmoid Tanh",
    Operator(BLOCKED, "ReorderInput"): "Slice Transpose",
    Operator(BLOCKED, "ReorderOutput"): "Slice Transpose",
    Operator(BLOCKED, "Upsample"): "Resize",
    **{Operator(BLOCKED, pool): pool for pool in (*_POOLS, "GlobalMaxPool")},
    **{Operator(CHANNELS_LAST, pool): f"{pool} Transpose" for pool in _POOLS},
}

#: The JSON after an operator's name.
TypeLists = dict[str, Any]


@dataclass
class OperatorConfig:
    #: By operator and opset. None stands for every type.
    uses: dict[tuple[Operator, int], TypeLists | None] = field(default_factory=dict)
    global_types: set[str] | None = None
    all_if_none: bool = False

    def add(self, operator: Operator, opset: int, lists: TypeLists | None = None) -> None:
        earlier = self.uses.get((operator, opset), lists)
        self.uses[operator, opset] = None if earlier is None or lists is None else _joined(earlier, lists)

    def merge(self, other: "OperatorConfig") -> None:
        if other.keeps_everything or self.keeps_everything:
            self.uses, self.all_if_none = {}, True
        else:
            for (operator, opset), lists in other.uses.items():
                self.add(operator, opset, lists)
        if other.global_types is not None:
            self.global_types = (self.global_types or set()) | other.global_types

    @property
    def keeps_everything(self) -> bool:
        return self.all_if_none and not self.uses

    def types_by_operator(self) -> dict[Operator, set[str] | None]:
        """The types that each operator needs at any of its opsets; None for all."""
        found: dict[Operator, set[str] | None] = {}
        for (operator, _), lists in self.uses.items():
            types = self.global_types if lists is None else set(_types_in(lists))
            earlier = found.get(operator, types)
            found[operator] = None if earlier is None or types is None else earlier | types
        return found

    def text(self) -> str:
        lines = [_ALL_IF_NONE] if self.keeps_everything else []
        if self.global_types is not None:
            lines.append(f"{_GLOBAL_TYPES};{','.join(sorted(self.global_types))}")
        items = defaultdict(list)
        for operator, opset in sorted(self.uses):
            lists = self.uses[operator, opset]
            suffix = "" if lists is None else json.dumps(lists, sort_keys=True)
            items[operator.domain, opset].append(operator.name + suffix)
        lines += [f"{domain};{opset};{','.join(names)}" for (domain, opset), names in sorted(items.items())]
        return "".join(f"{line}\n" for line in lines)


def require_known(operator: Operator, known: Collection[Operator]) -> None:
    if operator in known or operator in TRANSLATED:
        return
    known = [*known, *TRANSLATED]
    domains = sorted({each.domain for each in known})
    if operator.domain not in domains:
        raise ConfigError(
            f"Sardonyx has no operator {operator.name!r}, nor any other in the domain {operator.domain!r}. "
            f"Its domains are {', '.join(domains)}."
        )
    names = [each.name for each in known if each.domain == operator.domain]
    hint = _nearest(operator.name, names) or " docs/users/operators.md lists those that it has."
    raise ConfigError(f"Sardonyx has no operator {operator.name!r} in {operator.domain}.{hint}")


def read_config(path: Path, known: Collection[Operator]) -> OperatorConfig:
    try:
        content = path.read_bytes()
        # Windows PowerShell redirects output as UTF-16.
        text = content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace"
        )
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
    config = OperatorConfig()
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            # Configs that were joined with `cat` have a byte order mark at each joint.
            _read_line(line.removeprefix("\ufeff").strip(), config, known)
        except ConfigError as error:
            raise ConfigError(f"{path}:{number}: {error}") from None
    return config


def _read_line(line: str, config: OperatorConfig, known: Collection[Operator]) -> None:
    if not line or line.startswith("#"):
        return
    parts = [part.strip() for part in line.split(";")]
    if line == _ALL_IF_NONE:
        config.all_if_none = True
    elif parts[0] == _GLOBAL_TYPES and len(parts) == 2:
        if config.global_types is not None:
            raise ConfigError(f"{_GLOBAL_TYPES} may stand only once. Join the lists.")
        config.global_types = {_checked_type(name.strip()) for name in parts[1].split(",")}
    elif line.startswith("!"):
        raise ConfigError(
            f"The directives are '{_GLOBAL_TYPES};TYPE,...' and '{_ALL_IF_NONE}'; got {line[:80]!r}."
        )
    elif len(parts) != 3:
        raise ConfigError(
            f"Expected DOMAIN;OPSET;OPERATOR,... as in 'ai.onnx;17;Add,Conv'; got {line[:80]!r}."
        )
    else:
        opsets = [_opset(text.strip()) for text in parts[1].split(",")]
        for name, lists in _operators_in(parts[2]):
            operator = Operator(parts[0] or DEFAULT_DOMAIN, name)
            require_known(operator, known)
            for opset in opsets:
                config.add(operator, opset, lists)


def _opset(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        raise ConfigError(f"An opset is a positive whole number; got {text[:80]!r}.")
    return int(text)


def _operators_in(text: str) -> Iterator[tuple[str, TypeLists | None]]:
    """Commas stand inside the type lists too, so the line cannot just be split."""
    while True:
        name = re.split(r"[,{]", text, maxsplit=1)[0]
        text, name, lists = text[len(name) :], name.strip(), None
        if not name:
            raise ConfigError("An operator's name is missing. Separate names by single commas.")
        if text.startswith("{"):
            try:
                lists, end = json.JSONDecoder().raw_decode(text)
            except (ValueError, RecursionError) as error:
                raise ConfigError(f"The type lists of {name} are not valid JSON: {error}.") from None
            _check_lists(name, lists)
            text = text[end:].lstrip()
            if text and not text.startswith(","):
                raise ConfigError(f"Expected a comma after the type lists of {name}; got {text[:80]!r}.")
        yield name, lists or None
        text = text[1:].lstrip()
        if not text:
            return


def _check_lists(name: str, lists: TypeLists) -> None:
    for key, entries in lists.items():
        by_position = key in ("inputs", "outputs") and isinstance(entries, dict)
        groups = list(entries.values()) if by_position else entries if key == "custom" else None
        if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
            raise ConfigError(
                f'Type lists look like {name}{{"inputs": {{"0": ["float"]}}, "outputs": {{"0": ["float"]}}, '
                f'"custom": [["float", "int64_t"]]}}; {key!r} does not.'
            )
    for type_name in _types_in(lists):
        _checked_type(type_name)


def _types_in(lists: TypeLists) -> Iterator[Any]:
    for entries in lists.values():
        for group in entries.values() if isinstance(entries, dict) else entries:
            yield from group


def _checked_type(name: object) -> str:
    if not isinstance(name, str) or name not in TYPE_NAMES:
        hint = _nearest(str(name), TYPE_NAMES) or f" The types are {', '.join(TYPE_NAMES)}."
        raise ConfigError(f"There is no type {name!r}.{hint}")
    return name


def _joined(first: TypeLists, second: TypeLists) -> TypeLists:
    joined: TypeLists = {}
    for lists in (first, second):
        for key, entries in lists.items():
            if key == "custom":
                joined[key] = sorted({*joined.get(key, ()), *map(tuple, entries)})
                continue
            for position, types in entries.items():
                by_position = joined.setdefault(key, {})
                by_position[position] = sorted({*by_position.get(position, ()), *types})
    return joined


def _nearest(word: str, choices: Collection[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
