"""Photographs and a scanned page, from the sample data of scikit-image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from zoo.wheels import SCIKIT_IMAGE

PHOTOGRAPHS = ("chelsea.png", "coffee.png", "astronaut.png", "motorcycle_left.png")

Normalisation = tuple[Sequence[float], Sequence[float]]
IMAGENET: Normalisation = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SYMMETRIC: Normalisation = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))

# The top and bottom of each line of print on the page.
LINE_ROWS = ((8, 36), (46, 68), (64, 86), (82, 104), (99, 122), (116, 140))


def photographs(count: int, height: int, width: int, scale: Normalisation = IMAGENET) -> NDArray[np.float32]:
    """A cat, an espresso, an astronaut and a motorcycle; then the same again, cropped ever closer."""
    originals = [_open(name) for name in PHOTOGRAPHS[:count]]
    crops = []
    for index in range(count):
        lap, which = divmod(index, len(originals))
        bleed = 0.4 * lap / (lap + 4)
        crops.append(ImageOps.fit(originals[which], (width, height), bleed=bleed))
    return _batch(crops, scale)


def panning_clip(frames: int, size: int) -> NDArray[np.float32]:
    """A camera moving across the cat, as batch x colour x time x height x width."""
    (wide,) = photographs(1, size, size + frames)
    return np.stack([wide[..., left : left + size] for left in range(frames)], 1)[None]


def page(height: int, width: int) -> NDArray[np.float32]:
    return _batch([_open("page.png").resize((width, height))], SYMMETRIC)


def text_lines(count: int, width: int, height: int = 48) -> NDArray[np.float32]:
    """The start of each of the page's first `count` lines: as much as fills `width` without stretching."""
    scan = _open("page.png")
    lines = []
    for top, bottom in LINE_ROWS[:count]:
        right = min(scan.width, width * (bottom - top) // height)
        lines.append(scan.crop((0, top, right, bottom)).resize((width, height)))
    return _batch(lines, SYMMETRIC)


def _open(name: str) -> Image.Image:
    with Image.open(SCIKIT_IMAGE.file(f"skimage/data/{name}").path()) as image:
        return image.convert("RGB")


def _batch(images: Sequence[Image.Image], scale: Normalisation) -> NDArray[np.float32]:
    mean, deviation = scale
    pixels = (np.stack([np.asarray(image) for image in images]) / 255 - mean) / deviation
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)
