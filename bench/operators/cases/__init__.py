"""The cases, by family. Their shapes and types come from real models, and none is dropped for being slow."""

from collections.abc import Callable, Iterator

from operators.case import Case
from operators.cases import (
    attention,
    classical,
    containers,
    convolution,
    elementwise,
    image,
    matrix,
    movement,
    normalization,
    quantized,
    recurrent,
    reduction,
    signal,
    text,
)

FAMILIES: dict[str, Callable[[], Iterator[Case]]] = {
    "Float products": matrix.float_products,
    "Products of other types": matrix.other_products,
    "Einsum": matrix.einsums,
    "Convolution": convolution.dense,
    "Grouped and depthwise convolution": convolution.grouped,
    "Transposed convolution": convolution.transposed,
    "Pooling": convolution.pools,
    "Quantising": quantized.conversions,
    "Quantised products": quantized.products,
    "Quantised convolution": quantized.convolutions,
    "Other 8-bit operators": quantized.others,
    "Attention": attention.cases,
    "Recurrent layers": recurrent.cases,
    "Activations": elementwise.activations,
    "Unary arithmetic": elementwise.unary,
    "Binary arithmetic": elementwise.binary,
    "Comparison and logic": elementwise.logic,
    "Casts": elementwise.casts,
    "Norms": normalization.norms,
    "Softmax": normalization.softmaxes,
    "Reductions": reduction.reductions,
    "Ranking and running sums": reduction.rankings,
    "Copies": movement.copies,
    "Gathers and scatters": movement.indexing,
    "Resize": image.resizes,
    "Detection and warping": image.detection,
    "Signals": signal.cases,
    "Text": text.cases,
    "Classical models": classical.cases,
    "Sequences and control flow": containers.cases,
}
