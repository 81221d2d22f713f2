"""Float convolutions and pools."""

from collections.abc import Iterator
from typing import Any

from operators.case import Case, op
from operators.operands import (
    Shape,
    real,
    weights,
)


def conv(
    image: Shape, filters: int, kernel: Shape, *, stride: int = 1, group: int = 1, dilation: int = 1
) -> Case:
    """With a bias, and padded to keep the size at stride 1."""
    rank = len(kernel)
    settings = {
        "pads": [dilation * (size // 2) for size in kernel] * 2,
        "strides": [stride] * rank,
        "dilations": [dilation] * rank,
        "group": group,
    }
    defaults = {"pads": [0] * 2 * rank, "strides": [1] * rank, "dilations": [1] * rank, "group": 1}
    attributes: dict[str, Any] = {name: value for name, value in settings.items() if value != defaults[name]}
    return op(
        "Conv", real(*image), weights(filters, image[1] // group, *kernel), weights(filters), **attributes
    )


def dense() -> Iterator[Case]:
    # Stems.
    yield conv((1, 3, 224, 224), 64, (7, 7), stride=2)
    yield conv((1, 3, 224, 224), 32, (3, 3), stride=2)
    yield conv((1, 1, 128, 128), 32, (3, 3))
    yield conv((1, 1, 200, 80), 64, (3, 3), stride=2)
    yield conv((8, 1, 28, 28), 8, (5, 5))
    yield op("Conv", real(1, 3, 224, 224), weights(192, 3, 16, 16), strides=[16, 16])
    yield op("Conv", real(1, 3, 224, 224), weights(96, 3, 4, 4), strides=[4, 4])
    # Bodies.
    for channels, size in [(16, 112), (64, 56), (128, 28), (256, 14), (512, 7)]:
        yield conv((1, channels, size, size), channels, (3, 3))
    for channels, size, filters in [
        (64, 56, 256),
        (512, 28, 128),
        (1024, 14, 256),
        (16, 112, 96),
        (960, 1, 240),
    ]:
        yield conv((1, channels, size, size), filters, (1, 1))
    yield conv((1, 64, 56, 56), 128, (3, 3), stride=2)
    yield conv((1, 128, 28, 28), 128, (3, 3), dilation=2)
    yield conv((1, 128, 17, 17), 128, (1, 7))
    yield conv((1, 32, 28, 28), 64, (5, 5))
    yield conv((1, 16, 8, 28, 28), 16, (3, 3, 3))
    yield conv((1, 64, 32, 32), 64, (7, 7))
    yield conv((1, 64, 8, 28, 28), 64, (1, 3, 3))
    yield conv((1, 64, 8, 28, 28), 64, (3, 1, 1))
    yield conv((1, 18, 64, 64), 18, (3, 3))
    # Weights that come at run time: a modulated layer, and a tracker's correlation.
    yield op("Conv", real(1, 64, 56, 56), real(64, 64, 3, 3), pads=[1] * 4)
    yield op("Conv", real(1, 256, 29, 29), real(256, 1, 5, 5), group=256)
    # Heads.
    yield conv((1, 64, 96, 96), 3, (9, 9))
    yield conv((1, 128, 64, 64), 4, (3, 3))
    yield conv((1, 32, 128, 128), 3, (3, 3))
    yield conv((1, 64, 80, 80), 1, (1, 1))
    yield conv((1, 2, 56, 56), 1, (7, 7))
    # Audio.
    yield conv((1, 128, 1000), 128, (11,))
    yield conv((1, 128, 8000), 1, (1,))
    yield conv((1, 1, 16000), 1, (2,))
    yield conv((1, 1, 16000), 1, (255,))
    yield conv((1, 80, 500), 384, (3,))
    yield conv((1, 1, 16000), 128, (10,), stride=5)
    yield conv((1, 64, 2000), 64, (7,), dilation=3)
    yield conv((1, 32, 8000), 1, (7,))
    yield conv((1, 1, 640), 258, (256,), stride=128)
    yield conv((1, 1, 1, 48000), 1, (1, 41), stride=3)


def grouped() -> Iterator[Case]:
    for channels, size, kernel, stride in [
        (32, 112, 3, 1), (96, 112, 3, 2), (144, 56, 3, 1), (240, 28, 5, 1), (672, 14, 5, 2), (960, 7, 3, 1),
        (96, 56, 7, 1), (3, 256, 5, 1), (1, 256, 3, 1),
    ]:  # fmt: skip
        yield conv((1, channels, size, size), channels, (kernel, kernel), stride=stride, group=channels)
    yield conv((1, 32, 56, 56), 64, (3, 3), group=32)
    yield conv((1, 256, 500), 256, (31,), group=256)
    yield conv((1, 1536, 128), 1536, (4,), group=1536)
    yield conv((1, 54, 8, 28, 28), 54, (3, 3, 3), group=54)
    for channels, size, group in [(128, 56, 32), (256, 28, 32), (320, 14, 20)]:
        yield conv((1, channels, size, size), channels, (3, 3), group=group)
    yield conv((1, 240, 28, 28), 240, (1, 1), group=3)
    yield conv((1, 256, 56, 56), 256, (3, 3), stride=2, group=32)
    yield conv((1, 112, 28, 28), 112, (3, 3), group=2)
    yield conv((1, 3, 256, 256), 3, (11, 1), group=3)
    yield conv((1, 64, 56, 56), 64, (21, 1), group=64)
    yield conv((1, 24, 8, 56, 56), 24, (5, 1, 1), group=24)
    yield conv((1, 256, 500), 512, (3,), group=256)


def transposed() -> Iterator[Case]:
    for image, filters, kernel, stride, group in [
        ((1, 128, 28, 28), 64, 2, 2, 1), ((1, 128, 16, 16), 64, 4, 2, 1), ((1, 64, 64, 64), 3, 4, 2, 1),
        ((1, 24, 160, 160), 1, 2, 2, 1), ((1, 64, 32, 32), 64, 4, 2, 64), ((1, 128, 200), 64, 16, 8, 1),
        ((1, 514, 100), 1, 512, 128, 1), ((1, 32, 8, 16, 16), 16, 2, 2, 1), ((1, 1, 8000), 1, 16, 4, 1),
        ((1, 3, 128, 128), 3, 4, 2, 3), ((1, 22, 4000), 1, 20, 5, 1), ((1, 21, 32, 32), 21, 16, 8, 21),
    ]:  # fmt: skip
        rank = len(image) - 2
        w = weights(image[1], filters // group, *[kernel] * rank)
        pads = [(kernel - stride) // 2] * 2 * rank
        yield op("ConvTranspose", real(*image), w, strides=[stride] * rank, pads=pads, group=group)
    yield op("Col2Im", real(1, 64 * 9, 784), [28, 28], [3, 3], pads=[1] * 4)
    yield op("Col2Im", real(1, 400, 300), [1, 48240], [1, 400], strides=[1, 160])


def pools() -> Iterator[Case]:
    for operator, image, kernel, stride, pad in [
        ("MaxPool", (1, 64, 112, 112), 3, 2, 1), ("MaxPool", (1, 128, 56, 56), 2, 2, 0),
        ("MaxPool", (1, 256, 20, 20), 5, 1, 2), ("MaxPool", (1, 1, 240, 320), 9, 1, 4),
        ("MaxPool", (1, 64, 4000), 3, 3, 0), ("MaxPool", (1, 32, 8, 28, 28), 2, 2, 0),
        ("AveragePool", (1, 128, 56, 56), 2, 2, 0), ("AveragePool", (1, 192, 35, 35), 3, 1, 1),
        ("AveragePool", (1, 1024, 7, 7), 7, 1, 0), ("AveragePool", (1, 3, 256, 256), 4, 4, 0),
        ("AveragePool", (1, 256, 500), 2, 2, 0), ("LpPool", (1, 64, 28, 28), 2, 2, 0),
        ("MaxPool", (1, 768, 17, 17), 3, 1, 1), ("MaxPool", (1, 256, 100), 100, 100, 0),
        ("AveragePool", (1, 512, 14, 14), 2, 2, 0),
    ]:  # fmt: skip
        rank = len(image) - 2
        yield op(
            operator,
            real(*image),
            kernel_shape=[kernel] * rank,
            strides=[stride] * rank,
            pads=[pad] * 2 * rank,
        )
    yield op(
        "MaxPool", real(1, 64, 56, 56), kernel_shape=[2, 2], strides=[2, 2], outputs=2, note="with indices"
    )
    for operator in ("GlobalAveragePool", "GlobalMaxPool"):
        for shape in [(1, 2048, 7, 7), (1, 96, 56, 56), (8, 256, 100)]:
            yield op(operator, real(*shape))
