"""The benchmark's speed ratios as an SVG bar chart, with a panel for each thread count."""

import math
from collections.abc import Iterator
from html import escape

from results import TITLES, Results, Row, geometric_mean
from sardonyx._cli import units
from sardonyx._measure.runtimes import ONNXRUNTIME, OPENVINO

_COLOURS = {ONNXRUNTIME: "#c2452d", OPENVINO: "#5b7f9e"}
_LABEL_WIDTH = 290
_PANEL_WIDTH = 320
_VALUE_WIDTH = 46
_TOP = 76
_BAR = 12
_GAP = 10


def draw_chart(results: Results) -> str:
    panels = results.by_threads()
    labels = [row.title for row in next(iter(panels.values()))] + ["Geometric mean"]
    pitch = _BAR * len(results.peers) + _GAP
    width, bottom = _LABEL_WIDTH + _PANEL_WIDTH * len(panels), _TOP + pitch * len(labels)
    ratios = [ratio for row in results.rows for peer in results.peers if (ratio := row.ratio(peer))]
    # Logarithmic, so that a loss and a gain by one factor are bars of one length.
    doublings = range(math.floor(math.log2(min([0.9, *ratios]))), math.ceil(math.log2(max([2, *ratios]))) + 1)

    canvas = f'viewBox="0 0 {width} {bottom + 28}" width="{width}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {canvas} font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(12, 22, "Sardonyx's speed as a multiple of each peer's", bold=True),
    ]
    for index, peer in enumerate(results.peers):
        parts.append(_bar(12 + 130 * index, 24 + 130 * index, 34, peer))
        parts.append(_text(30 + 130 * index, 44, TITLES[peer]))
    for index, label in enumerate(labels):
        baseline = _TOP + pitch * (index + 0.5) + 4
        parts.append(_text(_LABEL_WIDTH - 8, baseline, label, "end", bold=index == len(labels) - 1))
    for index, (threads, rows) in enumerate(panels.items()):
        left = _LABEL_WIDTH + _PANEL_WIDTH * index
        parts.append(
            _text(left + _PANEL_WIDTH / 2, _TOP - 10, units.count(threads, "thread"), "middle", bold=True)
        )
        parts.extend(_panel(rows, results.peers, left, pitch, doublings))
    return "\n".join([*parts, "</svg>", ""])


def _panel(rows: list[Row], peers: list[str], left: int, pitch: int, doublings: range) -> Iterator[str]:
    def x_of(ratio: float) -> float:
        position = (math.log2(ratio) - doublings[0]) / (len(doublings) - 1)
        return left + 16 + position * (_PANEL_WIDTH - 16 - _VALUE_WIDTH)

    bottom = _TOP + pitch * (len(rows) + 1)
    for doubling in doublings:
        x = x_of(2.0**doubling)
        yield f'<path d="M{x:.1f} {_TOP}V{bottom}" stroke="{"#ddd" if doubling else "#333"}"/>'
        yield _text(x, bottom + 16, f"{2.0**doubling:g}x", "middle")
    for offset, peer in enumerate(peers):
        for index, ratio in enumerate([*(row.ratio(peer) for row in rows), geometric_mean(rows, peer)]):
            y = _TOP + pitch * index + _GAP / 2 + _BAR * offset
            start, end = sorted((x_of(1), x_of(ratio or 1)))
            yield _bar(start, end, y, peer)
            yield _text(end + 4, y + _BAR - 2, units.ratio(ratio))


def _bar(start: float, end: float, y: float, peer: str) -> str:
    extent = f'width="{end - start:.1f}" height="{_BAR - 1}"'
    return f'<rect x="{start:.1f}" y="{y:g}" {extent} fill="{_COLOURS[peer]}"/>'


def _text(x: float, y: float, content: str, anchor: str = "start", *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y:g}" text-anchor="{anchor}"{weight}>{escape(content)}</text>'
