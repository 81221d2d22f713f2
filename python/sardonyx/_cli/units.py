"""Figures as people read them. A missing figure is a dash."""

import re
from collections.abc import Mapping, Sequence


def _scaled(value: float | None, units: Sequence[tuple[float, str]]) -> str:
    if value is None:
        return "-"
    size, unit = next(((size, unit) for size, unit in units if value >= size * 0.9995), units[-1])
    scaled = value / size
    return f"{scaled:.{0 if scaled >= 99.95 or unit == 'B' else 1 if scaled >= 9.995 else 2}f} {unit}"


def duration(seconds: float | None) -> str:
    return _scaled(seconds, [(1, "s"), (1e-3, "ms"), (1e-6, "us")])


def size(count: float | None) -> str:
    return _scaled(count, [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")])


def ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"


def difference(value: float | None) -> str:
    return "-" if value is None else f"{value:.1e}" if value else "0"


def shape(sizes: Sequence[int | str | None] | None) -> str:
    return "any" if sizes is None else f"[{', '.join('?' if each is None else str(each) for each in sizes)}]"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def inputs(shapes: Mapping[str, Sequence[int] | None]) -> str:
    """Inputs of one shape whose names differ only in a number, as a decoder's caches do, stand as one."""
    families: dict[tuple[str, str], list[str]] = {}
    for name, sizes in shapes.items():
        families.setdefault(
            (re.sub(r"\d+", "*", name), "" if sizes is None else f" {shape(sizes)}"), []
        ).append(name)
    described = [
        f"{name}{sizes}"
        for (pattern, sizes), names in families.items()
        for name in (names if len(names) < 4 else [pattern])
    ]
    return ", ".join(described) or "no inputs"


def shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 80 else f"{line[:77]}..."
