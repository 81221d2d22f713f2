"""Draws a placed graph, coloured by provider. Text from the model stays text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import TypeAlias

from sardonyx import _native
from sardonyx._cli.terminal import printable

_Nodes: TypeAlias = Sequence["_native.NodePlacement"]
_Links: TypeAlias = Sequence[tuple[int, int]]

_CPU_COLOUR = "#dddddd"
_COLOURS = ("#9ecae9", "#ffd591", "#a6dcb5", "#e6b8da", "#f4a99c")
_LINK_COLOUR, _COPY_COLOUR = "#777777", "#c62828"
_WIDTH, _HEIGHT, _COLUMN, _ROW, _MARGIN, _LEGEND_ROW = 170, 38, 190, 62, 20, 20
_LONGEST_LABEL = 26


def _colours(nodes: _Nodes) -> dict[str, str]:
    accelerators = dict.fromkeys(node["provider"] for node in nodes if node["partition"])
    colours = {name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(accelerators)}
    return colours | {node["provider"]: _CPU_COLOUR for node in nodes if not node["partition"]}


def _is_copy(nodes: _Nodes, link: tuple[int, int]) -> bool:
    return nodes[link[0]]["partition"] != nodes[link[1]]["partition"]


def _dot_text(*lines: str) -> str:
    texts = (escape(printable(line), quote=False).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(texts) + '"'


def as_dot(nodes: _Nodes, links: _Links) -> str:
    colours = _colours(nodes)
    lines = ['node [shape=box, style="rounded,filled", fontname="sans-serif"];']
    for i, node in enumerate(nodes):
        label = _dot_text(node["op_type"], node["name"], node["provider"])
        colour = colours[node["provider"]]
        lines.append(f'n{i} [label={label}, tooltip={_dot_text(node["reason"])}, fillcolor="{colour}"];')
    for link in links:
        style = f' [color="{_COPY_COLOUR}", style=dashed]' if _is_copy(nodes, link) else ""
        lines.append(f"n{link[0]} -> n{link[1]}{style};")
    return "digraph placement {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _cells(count: int, links: _Links) -> list[tuple[int, int]]:
    """Each node's column and row: below what it reads, and clear of the links that pass by."""
    sources: dict[int, list[int]] = defaultdict(list)
    # Only the links between a subgraph and its owner point backwards.
    for source, target in links:
        if source < target:
            sources[target].append(source)
    rows: list[int] = []
    last_reads = [0] * count
    for node in range(count):
        rows.append(max((rows[source] + 1 for source in sources[node]), default=0))
        for source in sources[node]:
            last_reads[source] = max(last_reads[source], rows[node])
    # A column is held from a node down to its last reader.
    free_from: list[int] = []
    columns = [0] * count
    for node in sorted(range(count), key=rows.__getitem__):
        preferred = [*sorted(columns[source] for source in sources[node]), *range(len(free_from))]
        column = next((each for each in preferred if free_from[each] <= rows[node]), len(free_from))
        free_from[column : column + 1] = [max(last_reads[node], rows[node] + 1)]
        columns[node] = column
    return list(zip(columns, rows, strict=True))


def _svg_text(text: str, longest: int | None = None) -> str:
    shown = printable(text)
    return escape(shown if longest is None or len(shown) <= longest else f"...{shown[3 - longest :]}")


def _svg_link(start: tuple[int, int], end: tuple[int, int], is_copy: bool) -> str:
    """Runs down its source's column, and turns in the gap above its target."""
    x1, y1, x2, y2 = start[0] + _WIDTH // 2, start[1] + _HEIGHT, end[0] + _WIDTH // 2, end[1]
    gap = _ROW - _HEIGHT
    style = f'stroke="{_COPY_COLOUR}" stroke-dasharray="4 3"' if is_copy else f'stroke="{_LINK_COLOUR}"'
    return f'<path d="M{x1} {y1}V{y2 - gap}C{x1} {y2} {x2} {y2 - gap} {x2} {y2}" fill="none" {style}/>'


def _svg_node(node: _native.NodePlacement, corner: tuple[int, int], colour: str) -> str:
    operator, name = _svg_text(node["op_type"], _LONGEST_LABEL), _svg_text(node["name"], _LONGEST_LABEL)
    tip = f"{node['subgraph']} {node['name']} on {node['provider']}: {node['reason']}".strip()
    return (
        f'<g transform="translate({corner[0]} {corner[1]})" text-anchor="middle">'
        f"<title>{_svg_text(tip)}</title>"
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6" fill="{colour}"/>'
        f'<text x="{_WIDTH // 2}" y="16" font-weight="bold">{operator}</text>'
        f'<text x="{_WIDTH // 2}" y="31" font-size="10">{name}</text></g>'
    )


def as_svg(nodes: _Nodes, links: _Links) -> str:
    colours = _colours(nodes)
    legend = [*colours.items(), ("Dashed: a copy between devices", _COPY_COLOUR)]
    top = 2 * _MARGIN + _LEGEND_ROW * len(legend)
    corners = [(_MARGIN + column * _COLUMN, top + row * _ROW) for column, row in _cells(len(nodes), links)]
    width = max([_COLUMN // 2, *(x for x, _ in corners)]) + _WIDTH + _MARGIN
    height = max([top, *(y for _, y in corners)]) + _HEIGHT + _MARGIN
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for i, (name, colour) in enumerate(legend):
        y = _MARGIN + i * _LEGEND_ROW
        parts.append(f'<rect x="{_MARGIN}" y="{y}" width="14" height="14" rx="3" fill="{colour}"/>')
        parts.append(f'<text x="{_MARGIN + 20}" y="{y + 11}">{_svg_text(name)}</text>')
    parts += [_svg_link(corners[a], corners[b], _is_copy(nodes, (a, b))) for a, b in links]
    parts += [_svg_node(node, at, colours[node["provider"]]) for node, at in zip(nodes, corners, strict=True)]
    return "\n".join([*parts, "</svg>\n"])
