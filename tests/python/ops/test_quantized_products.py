"""Matrix products and convolutions of quantised tensors."""

import itertools

import numpy as np
import pytest

from quantized import MICROSOFT, block_weights, codes, scales, trained_codes
from support import check, check_node, node_model, peer, random, reference, run_node

BYTES = [np.uint8, np.int8]
PAIRS = list(itertools.product(BYTES, BYTES))


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize("size", [(1, 1, 1), (3, 7, 5), (5, 64, 16), (2, 0, 3), (0, 4, 3), (70, 133, 150)])
@pytest.mark.parametrize("constant", [(), (1, 3)])
def test_sums_are_exact(left, right, size, constant):
    rows, depth, columns = size
    inputs = [codes(left, rows, depth), codes(right, depth, columns), codes(left), codes(right, columns)]
    check_node("MatMulInteger", inputs, constant=constant)


@pytest.mark.parametrize(
    ("weight", "zero_point"),
    [(127, 0), (-128, 0), (127, -128), (-128, 127), (32, 0), (33, 0), (-33, 0), (64, 0), (65, 0)],
)
@pytest.mark.parametrize("code", [0, 255])  # A tile that takes the rows as signed has -128 for 0.
def test_extreme_codes_do_not_saturate(code, weight, zero_point):
    inputs = [
        np.full((5, 256), code, np.uint8),
        np.full((256, 40), weight, np.int8),
        np.uint8(0),
        np.int8(zero_point),
    ]
    check_node("MatMulInteger", inputs, constant=(1, 3))


@pytest.mark.parametrize("spread", [8, 20, 24, 40])
def test_trained_weights_with_outliers(spread):
    a = np.maximum(codes(np.uint8, 9, 512), 250)
    check_node("MatMulInteger", [a, trained_codes(512, 200, spread=spread)], constant=(1,))


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3, 5, 9), (9, 4), (), (4,)],
        [(2, 1, 5, 9), (3, 9, 4), (2, 1, 5, 1), (3, 1, 4)],
        [(5, 9), (3, 9, 4), (5, 1), ()],
        [(9,), (2, 9, 4), (1,), (1,)],
        [(2, 5, 9), (9,), (), ()],
        [(12, 64, 32), (12, 32, 64), (), ()],
    ],
)
def test_batches_and_zero_points(shapes):
    inputs = [codes(dtype, *shape) for dtype, shape in zip([np.int8, np.uint8] * 2, shapes, strict=True)]
    check_node("MatMulInteger", inputs)
    check_node("MatMulInteger", inputs, constant=(1, 3))


def test_a_vector_of_zero_points_applies_to_rows():
    a, b, zero_points = codes(np.uint8, 4, 4), codes(np.int8, 4, 6), codes(np.uint8, 4)
    expected = (a.astype(np.int32) - zero_points[:, None]) @ b.astype(np.int32)
    check_node("MatMulInteger", [a, b, zero_points], expected=[expected])


def test_changing_shapes():
    model, _ = node_model(
        "MatMulInteger", [codes(np.uint8, 1, 24), trained_codes(24, 33)], constant=(1,), symbolic=True
    )
    check(model, *({"x0": codes(np.uint8, rows, 24)} for rows in (3, 200, 0, 1)))


# Powers of two make requantising exact, so that every order of the operations rounds alike.
def exact_scales(*shape):
    return np.asarray(2.0 ** -(codes(np.uint8, *shape).astype(int) % 3 + 4), np.float32)


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_requantized_product(left, right):
    a = [codes(left, 2, 7, 19), np.float32(0.25), codes(left)]
    b = [codes(right, 19, 70), exact_scales(70), codes(right, 70)]
    check_node("QLinearMatMul", [*a, *b, np.float32(8), left(3)], constant=(3, 4, 5))


CONVOLUTIONS = [
    ((1, 3, 17, 15), (20, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((2, 16, 9, 9), (70, 16, 1, 1), {"strides": [2, 2]}),
    ((1, 24, 12, 12), (32, 24, 3, 3), {"pads": [1, 0, 2, 1]}),
    ((1, 6, 9, 8), (9, 2, 2, 3), {"group": 3, "dilations": [2, 2]}),
    ((1, 16, 9, 11), (70, 8, 3, 3), {"group": 2, "pads": [1, 0, 1, 2], "dilations": [1, 2]}),
    ((2, 75, 7, 6), (75, 1, 3, 3), {"group": 75, "pads": [1, 1, 1, 1]}),
    ((1, 4, 5, 5), (8, 1, 3, 3), {"group": 4}),
    ((1, 1, 5, 5), (1, 1, 2, 2), {}),
]


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize(("image", "kernel", "attributes"), CONVOLUTIONS)
def test_convolution(left, right, image, kernel, attributes):
    inputs = [codes(left, *image), codes(right, *kernel), codes(left), codes(right, kernel[0])]
    centered = [
        inputs[0].astype(np.float64) - inputs[2],
        inputs[1].astype(np.float64) - inputs[3][:, None, None, None],
    ]
    sums = reference(*node_model("Conv", centered, **attributes))[0].astype(np.int32)
    check_node("ConvInteger", inputs, expected=[sums], **attributes)

    x, w, x_zero, w_zero = inputs
    scale, bias, limits = exact_scales(kernel[0]), codes(np.int16, kernel[0]).astype(np.int32), np.iinfo(left)
    rounded = np.rint((sums + bias[:, None, None]) * scale[:, None, None] / 64) + 5
    inputs = [x, np.float32(0.5), x_zero, w, scale, w_zero, np.float32(32), left(5), bias]
    expected = np.clip(rounded, limits.min, limits.max).astype(left)
    check_node("QLinearConv", inputs, constant=range(1, 9), expected=[expected], **attributes)


@pytest.mark.parametrize(("image", "kernel"), [((2, 5, 30), (4, 5, 3)), ((1, 2, 4, 5, 6), (3, 2, 2, 3, 2))])
def test_convolution_in_other_ranks(image, kernel):
    inputs = [codes(np.uint8, *image), codes(np.uint8, *kernel), np.uint8(9), np.uint8(120)]
    check_node("ConvInteger", inputs, constant=(1, 3), auto_pad="SAME_UPPER", expected=peer)


def test_products_with_float_results():
    b, bias = trained_codes(40, 21, spread=12), random(21)
    check_node(
        "DynamicQuantizeMatMul",
        [random(2, 3, 40), b, scales(21), None, bias],
        constant=(1,),
        expected=peer,
        **MICROSOFT,
    )
    inputs = [codes(np.uint8, 3, 40), b, scales(), scales(21), np.uint8(7), np.int8(2), bias]
    check_node("MatMulIntegerToFloat", inputs, constant=(1, 5), expected=peer, **MICROSOFT)


@pytest.mark.parametrize("addend", [(6,), (5, 1)])
@pytest.mark.parametrize("result", [[], [np.float32(4), np.uint8(100)]])
def test_qgemm(addend, result):
    a = [codes(np.uint8, 9, 5), np.float32(0.25), np.uint8(3)]
    b = [trained_codes(6, 9, spread=12), exact_scales(6), np.zeros(6, np.int8)]
    inputs = [*a, *b, codes(np.int8, *addend).astype(np.int32), *result]
    check_node("QGemm", inputs, constant=(3, 4, 5), alpha=0.5, transA=1, transB=1, expected=peer, **MICROSOFT)


@pytest.mark.parametrize("constant", [(), (1, 2, 3)])
def test_bad_inputs_are_refused(constant):
    a, b = codes(np.uint8, 2, 4), codes(np.int8, 4, 3)
    weights, attributes, _ = block_weights(32, 8, 4, 16, "packed")
    image, kernel = codes(np.uint8, 1, 4, 5, 5), codes(np.uint8, 6, 2, 3, 3)
    for op, inputs, given, message in [
        ("MatMulInteger", [a, b.T], {}, "inner sizes"),
        ("MatMulInteger", [a, b, None, codes(np.int8, 4, 1)], {}, "for each column"),
        ("MatMulInteger", [a, b, np.int8(0)], {}, "same element type"),
        ("ConvInteger", [image, kernel], {}, "channels"),
        ("ConvInteger", [image, kernel], {"group": 4}, "groups"),
        ("ConvInteger", [image, kernel, None, codes(np.uint8, 5)], {"group": 2}, "output channel"),
        ("MatMulNBits", [random(1, 32), weights[0][1:], *weights[1:]], attributes, "must have 128 elements"),
        ("MatMulNBits", [random(1, 32), *weights[:2], weights[2][1:]], attributes, "must have 8 elements"),
        ("MatMulNBits", [random(1, 32), *weights], {**attributes, "block_size": 24}, "power of two"),
    ]:
        with pytest.raises(Exception, match=message):
            run_node(op, inputs, constant=constant, **given)


@pytest.mark.parametrize("seed", range(16))
def test_sums_are_exact_however_the_weights_are_spread(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = (int(rng.integers(1, most)) for most in (90, 700, 130))
    # Each run of columns has its own spread, and so its own kind of panel.
    spreads = rng.choice([8, 25, 36, 48, 200], columns // 32 + 1).repeat(32)[:columns]
    zero_points = rng.integers(100, 156, columns)
    b = np.clip(np.rint(rng.standard_normal((depth, columns)) * spreads) + zero_points, 0, 255)
    a = rng.choice(np.uint8([0, 255, 255, 77]), (rows, depth))
    inputs = [a, b.astype(np.uint8), np.uint8(3), zero_points.astype(np.uint8)]
    expected = [((a - 3.0) @ (b - zero_points)).astype(np.int32)]
    check_node("MatMulInteger", inputs, constant=[1, 2, 3] if seed % 4 else [], expected=expected)


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs"), [(8, 4, 4), (6, 3, 5), (7, 1, 2), (4, 9, 1), (3, 2, 20)]
)
def test_narrow_groups_are_joined(groups, inputs, outputs):
    x = codes(np.uint8, 2, groups * inputs, 5, 6)
    w = trained_codes(groups * outputs, inputs, 3, 2, spread=35)
    zero_points = trained_codes(groups * outputs, spread=5)
    window = {"group": groups, "pads": [1, 0, 1, 1]}
    floats = [x - 7.0, w.astype(float) - zero_points[:, None, None, None]]
    expected = [reference(*node_model("Conv", floats, **window))[0].astype(np.int32)]
    check_node(
        "ConvInteger", [x, w, np.uint8(7), zero_points], constant=[1, 2, 3], expected=expected, **window
    )
