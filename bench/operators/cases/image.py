"""Resampling, and the operators of detectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operators.case import Case, op
from operators.operands import (
    Array,
    Operand,
    Shape,
    codes,
    real,
    weights,
    whole,
)


def resizes() -> Iterator[Case]:
    for mode in ("nearest", "linear"):
        for shape, size in [((1, 128, 20, 20), 40), ((1, 21, 32, 32), 256), ((1, 3, 480, 480), 224)]:
            yield op("Resize", real(*shape), None, None, [*shape[:2], size, size], mode=mode)
        yield op("Resize", real(1, 128, 200), None, [1.0, 1.0, 8.0], mode=mode)
        yield op("Resize", real(1, 240, 320, 3), None, [1.0, 2.0, 2.0, 1.0], mode=mode)
    corners: dict[str, Any] = {"coordinate_transformation_mode": "align_corners"}
    yield op(
        "Resize",
        real(1, 64, 32, 32),
        None,
        [1.0, 1.0, 2.0, 2.0],
        mode="linear",
        note="align_corners",
        **corners,
    )
    yield op("Resize", real(1, 96, 16, 16), None, None, [1, 96, 37, 37], mode="cubic")
    yield op("Resize", real(1, 3, 480, 480), None, None, [1, 3, 224, 224], mode="linear", antialias=1)
    yield op("Resize", real(1, 8, 16, 16, 16), None, [1.0, 1.0, 2.0, 2.0, 2.0], mode="linear")
    yield op("Resize", codes(1, 3, 240, 320), None, [1.0, 1.0, 2.0, 2.0])


def boxes(*shape: int, extent: float) -> Operand:
    """Two corners each, in a square image. A side is up to a quarter of the image's."""

    def fill(rng: np.random.Generator, _shape: Shape) -> Array:
        corners = rng.uniform(0, 0.75 * extent, (*shape, 2))
        return np.concatenate([corners, corners + rng.uniform(0.05, 0.25, (*shape, 2)) * extent], -1)

    return Operand((*shape, 4), np.float32, fill)


def detection() -> Iterator[Case]:
    # Boxes, classes, the most that a class keeps, and the least score.
    for count, classes, most, least in [
        (1000, 1, 1000, 0.0),
        (8400, 1, 100, 0.5),
        (2000, 20, 50, 0.9),
        (8400, 80, 100, 0.999),
    ]:
        scores = real(1, classes, count, low=0, high=1)
        yield op("NonMaxSuppression", boxes(1, count, extent=640), scores, [most], [0.5], [least])
    for channels, count, size, samples in [(256, 20, 7, 2), (64, 20, 14, 0), (1, 100, 28, 2)]:
        image, regions, batch = real(1, channels, 50, 50), boxes(count, extent=50), whole(count, high=1)
        yield op(
            "RoiAlign", image, regions, batch, output_height=size, output_width=size, sampling_ratio=samples
        )
    for image, points in [
        (real(8, 32, 40, 40), (300, 4)),
        (real(1, 3, 128, 128), (128, 128)),
        (real(1, 64, 32, 32), (32, 32)),
    ]:
        yield op("GridSample", image, real(image.shape[0], *points, 2, low=-1, high=1))
    yield op("GridSample", real(1, 3, 128, 128), real(1, 128, 128, 2, low=-1, high=1), mode="nearest")
    yield op("AffineGrid", real(1, 2, 3), [1, 3, 128, 128])
    yield op(
        "DeformConv", real(1, 32, 28, 28), weights(32, 32, 3, 3), real(1, 18, 28, 28), pads=[1] * 4, opset=22
    )
