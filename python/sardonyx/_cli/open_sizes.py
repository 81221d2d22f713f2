"""Finds sizes on which a model runs, where it leaves them open and refuses 1."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import sardonyx

#: Multiples of the strides that networks have. The later ones are for sound.
_SIZES = (32, 256, 2048, 16384)
_MOST_ELEMENTS = 1 << 24
_LONGEST_TRIAL_SECONDS = 5

#: None where a size is open.
OpenShape = Sequence[int | None]


def fit_open_sizes(
    model: Path,
    feed: dict[str, Any],
    shapes: Mapping[str, OpenShape],
    generate: Callable[[str, list[int]], Any],
) -> int:
    """Enlarges these inputs of `feed` if the model runs only then. Returns the size that they now have."""
    options, limits = sardonyx.SessionOptions(), sardonyx.RunOptions()
    options.log_severity_level, limits.timeout = 4, _LONGEST_TRIAL_SECONDS
    try:
        session = sardonyx.InferenceSession(model, options)
    except sardonyx.Error:
        return 1  # The command will say why.
    for size, enlarged in [(1, {}), *_enlargements(shapes)]:
        trial = feed | {name: generate(name, shape) for name, shape in enlarged.items()}
        try:
            session.run(None, trial, limits)
        except sardonyx.Error as error:
            if "stopped at its deadline" in str(error):
                break
        else:
            feed |= trial
            return size
    return 1


def _enlargements(shapes: Mapping[str, OpenShape]) -> Iterator[tuple[int, dict[str, list[int]]]]:
    for size in _SIZES:
        # A recurrent state has its batch in the middle, so the last axes are tried alone first.
        for only_last in (True, False):
            enlarged = {name: _enlarged(shape, size, only_last) for name, shape in shapes.items()}
            if sum(map(math.prod, enlarged.values())) <= _MOST_ELEMENTS:
                yield size, enlarged


def _enlarged(shape: OpenShape, size: int, only_last: bool) -> list[int]:
    def grows(axis: int) -> bool:
        return axis > 0 and not (only_last and any(later is not None for later in shape[axis:]))

    return [fixed if fixed is not None else size if grows(axis) else 1 for axis, fixed in enumerate(shape)]
