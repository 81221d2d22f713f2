"""The sweep's timings as Markdown."""

import statistics
from collections.abc import Iterable, Sequence

from operators.sweep import Timing
from sardonyx._cli import units

SLOW, VERY_SLOW = 1.3, 2.0


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """All columns but the first hold figures."""
    rules = ["---", *["--:"] * (len(headers) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headers, rules, *rows))


def _slowdowns(timings: Iterable[Timing], threads: int) -> list[float]:
    return [each.slowdown for each in timings if each.threads == threads and each.slowdown]


def _speed(slowdowns: Sequence[float]) -> str:
    return units.ratio(1 / statistics.geometric_mean(slowdowns) if slowdowns else None)


def _summary(timings: Sequence[Timing], counts: Sequence[int]) -> str:
    rows = []
    for threads in counts:
        slowdowns = _slowdowns(timings, threads)
        over = [sum(each > bound for each in slowdowns) for bound in (SLOW, VERY_SLOW)]
        shares = [f"{count} ({count / max(len(slowdowns), 1):.1%})" for count in over]
        rows.append([str(threads), str(len(slowdowns)), _speed(slowdowns), *shares])
    headers = ["Threads", "Cases", "Geometric mean", f"Over {SLOW:g}x slower", f"Over {VERY_SLOW:g}x slower"]
    return _table(headers, rows)


def _families(timings: Sequence[Timing], counts: Sequence[int]) -> str:
    rows = []
    for family in dict.fromkeys(each.family for each in timings):
        members = [each for each in timings if each.family == family]
        row = [family, str(len(members) // len(counts))]
        for threads in counts:
            slowdowns = _slowdowns(members, threads)
            row += [_speed(slowdowns), _speed(sorted(slowdowns)[-1:])]
        rows.append(row)
    columns = [header for threads in counts for header in (units.count(threads, "thread"), "Worst")]
    return _table(["Family", "Cases", *columns], rows)


def _cases(timings: Iterable[Timing]) -> str:
    rows = (
        [
            f"`{each.case}`".replace("|", "\\|"),
            str(each.threads),
            units.duration(each.seconds),
            units.duration(each.peer_seconds),
            _speed([each.slowdown or 1]),
        ]
        for each in timings
    )
    return _table(["Case", "Threads", "Sardonyx", "ONNX Runtime", "Speed"], rows)


def markdown(timings: Sequence[Timing], *, listed_from: float = SLOW) -> str:
    """Totals, a row for each family, and each case that is over `listed_from` times slower, worst first.

    Speeds are ONNX Runtime's time over Sardonyx's, as in the other tables: above 1, Sardonyx leads.
    """
    counts = sorted({each.threads for each in timings})
    slow = [each for each in timings if (each.slowdown or 0) > listed_from]
    parts = [_summary(timings, counts), _families(timings, counts)]
    if slow:
        parts.append(_cases(sorted(slow, key=lambda each: -(each.slowdown or 0))))
    problems = (f"- `{each.case}`: {' '.join(each.problem.split())}" for each in timings if each.problem)
    parts.append("\n".join(dict.fromkeys(problems)))
    return "\n\n".join(filter(None, parts)) + "\n"
