"""MatMulNBits: products with weights that are quantised in blocks."""

import ml_dtypes
import numpy as np
import pytest

from quantized import block_weights, codes
from support import assert_same_bits, check_node, node_model, peer, random, run_node, session


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "block_size"),
    [(1, 256, 1001, 32), (3, 77, 5, 16), (70, 150, 99, 128), (37, 1100, 40, 1024)],
)
def test_block_weights(bits, zero_points, rows, depth, columns, block_size):
    weights, attributes, matrix = block_weights(depth, columns, bits, block_size, zero_points)
    a, bias = random(1, rows, depth), random(columns)
    inputs, expected = [a, *weights, None, bias], [(a @ matrix + bias).astype(np.float32)]
    check_node("MatMulNBits", inputs, constant=(1, 2, 3), expected=expected, **attributes)
    check_node("MatMulNBits", inputs, expected=expected, **attributes)

    # Whole numbers that reach 127 in every block lose nothing by being rounded to int8.
    a = np.maximum(codes(np.int8, rows, depth), -127).astype(np.float32)
    a[:, ::16] = 127
    expected = [(a @ matrix).astype(np.float32)]
    check_node(
        "MatMulNBits", [a, *weights], constant=(1, 2, 3), accuracy_level=4, expected=expected, **attributes
    )


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed"])
@pytest.mark.parametrize(("rows", "block_size"), [(1, 32), (5, 16), (40, 32), (40, 128)])
def test_rows_are_rounded_as_the_peer_rounds_them(bits, zero_points, rows, block_size):
    weights, attributes, matrix = block_weights(384, 50, bits, block_size, zero_points)
    a = random(rows, 384)
    model, feed = node_model("MatMulNBits", [a, *weights], constant=(1, 2, 3), accuracy_level=4, **attributes)
    ours, theirs = (
        np.abs(y[0] - a @ matrix).mean() for y in (session(model).run(None, feed), peer(model, feed))
    )
    assert 0.9 * theirs < ours < 1.1 * theirs


@pytest.mark.parametrize("bits", [4, 8])
def test_a_rounded_row_does_not_depend_on_the_others(bits):
    weights, attributes, _ = block_weights(1100, 40, bits, 32, "packed")
    a = random(50, 1100)
    model, _ = node_model(
        "MatMulNBits", [a, *weights], constant=(1, 2, 3), accuracy_level=4, symbolic=True, **attributes
    )
    loaded = session(model)
    (whole,) = loaded.run(None, {"x0": a})
    for rows in (1, 2, 7, 23):
        assert_same_bits(loaded.run(None, {"x0": a[-rows:]}), [whole[-rows:]])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("value", [127, -127])
def test_the_largest_rounded_products_do_not_overflow(bits, value):
    weights, attributes, _ = block_weights(512, 8, bits, 256)
    inputs = [np.full((30, 512), value, np.float32), np.full_like(weights[0], 255), np.ones_like(weights[1])]
    expected = [np.full((30, 8), 512 * value * (2 ** (bits - 1) - 1), np.float32)]
    check_node("MatMulNBits", inputs, constant=(1, 2), accuracy_level=4, expected=expected, **attributes)


@pytest.mark.parametrize("accuracy_level", [0, 4])
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
@pytest.mark.parametrize("scale_type", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("last_scale", [None, 0.1, 1e-7, 1e6])
def test_scales_kept_in_16_bits_lose_nothing(accuracy_level, zero_points, scale_type, last_scale):
    weights, attributes, _ = block_weights(96, 21, 8, 32, zero_points, scale_type)
    weights[1][-1, -1] = last_scale or weights[1][-1, -1]
    for inputs in ([random(rows, 96), *weights] for rows in (1, 30)):
        prepared, given = (
            run_node("MatMulNBits", inputs, constant=constant, accuracy_level=accuracy_level, **attributes)
            for constant in [(1, 2, 3), ()]
        )
        assert_same_bits(prepared, given)


@pytest.mark.parametrize("accuracy_level", [0, 4])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_reaches_its_row_alone(accuracy_level, value):
    weights, attributes, _ = block_weights(64, 8, 4, 32, None)
    a = random(2, 64)
    a[0, 40] = value
    (y,) = run_node("MatMulNBits", [a, *weights], accuracy_level=accuracy_level, **attributes)
    assert not np.isfinite(y[0]).any()
    assert np.isfinite(y[1]).all()


def test_block_weights_with_an_index_of_blocks():
    weights, attributes, matrix = block_weights(64, 8, 4, 16, None)
    scale, blocks = weights[1].T, (codes(np.uint8, 64) % 4).astype(np.int32)
    inputs = [random(3, 64), *weights, blocks]
    expected = inputs[0] @ (matrix / scale.repeat(16, axis=0) * scale[blocks])
    check_node(
        "MatMulNBits", inputs, constant=(1, 2, 3, 4), expected=[expected.astype(np.float32)], **attributes
    )
    with pytest.raises(Exception, match="g_idx"):
        run_node("MatMulNBits", [*inputs[:4], np.full(64, 4, np.int32)], **attributes)


def test_empty_block_weights_give_the_bias():
    weights, attributes, _ = block_weights(32, 8, 4, 16, None)
    inputs = [random(9, 32), weights[0][:0], weights[1][:0], None, None, random(8)]
    check_node("MatMulNBits", inputs, expected=[np.tile(random(8), (9, 1))], **attributes)
