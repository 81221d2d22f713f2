"""Kinds of fault that have been reported of other runtimes and optimisers, one test for each."""

import numpy as np
import pytest

from support import OPTIMIZED, PLAIN, check, parse, random, session


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


# https://github.com/microsoft/onnxruntime/issues/32228
@pytest.mark.parametrize("product", ["p = MatMul(s, t) y = Add(p, b)", "y = Gemm(s, t, b)"])
def test_an_identity_permutation_does_not_flip_a_product(product):
    x, w, b = random(4, 4), random(4, 4, seed=1), random(4)
    text = (
        f"g (float[4,4] x) => (y) {{ s = Transpose<perm=[0,1]>(x) t = Transpose<perm=[0,1]>(w) {product} }}"
    )
    check(parse(text, w=w, b=b), {"x": x}, expected=[x @ w + b])


# https://github.com/microsoft/onnxruntime/issues/12071
def test_a_transposed_addend_of_gemm_stays_an_addend():
    x, w, c = random(3, 3), random(3, 3, seed=1), random(3, 3, seed=2)
    model = parse("g (float[3,3] x, float[3,3] c) => (y) { t = Transpose(c) y = Gemm(x, w, t) }", w=w)
    check(model, {"x": x, "c": c}, expected=[x @ w + c.T])


# https://github.com/microsoft/onnxruntime/issues/3764
@pytest.mark.parametrize("shape", ["3,1", "?,?"])
def test_an_addend_may_be_larger_than_the_product(shape):
    x, w, c = random(3, 3), random(3, 1), random(1, 4)
    model = parse(
        f"g (float[?,3] x, float[{shape}] w, float[?,?] c) => (y) {{ p = MatMul(x, w) y = Add(p, c) }}"
    )
    check(model, {"x": x, "w": w, "c": c}, expected=[x @ w + c])
    model = parse("g (float[?,3] x) => (y) { p = MatMul(x, w) y = Add(p, c) }", w=w, c=c)
    check(model, {"x": x}, expected=[x @ w + c])


# https://github.com/microsoft/onnxruntime/pull/5230
def test_a_division_of_integers_does_not_move_into_a_product():
    x, w = ints([3, 5], [-7, 1]), ints([1, 3], [5, 2])
    model = parse(
        "g (int64[2,2] x) => (y) { h = Div(x, two) p = MatMul(h, w) y = Div(p, two) }", w=w, two=ints(2)
    )
    check(model, {"x": x}, expected=[ints([5, 3], [-1, -4])])


# https://github.com/tensorflow/tensorflow/pull/41790
@pytest.mark.parametrize("shape", [(4, 1), (4, 4), (1, 1, 4)])
def test_only_a_factor_for_each_column_moves_into_weights(shape):
    x, w, factor = random(4, 4), random(4, 4, seed=1), random(*shape, seed=2)
    model = parse("g (float[4,4] x) => (y) { p = MatMul(x, w) y = Mul(p, f) }", w=w, f=factor)
    check(model, {"x": x}, expected=[x @ w * factor])


# https://github.com/microsoft/onnxruntime/issues/12498
def test_a_grouped_convolution_adds_a_whole_constant_image():
    text = "g (float[1,12,3,3] x) => (y) { c = Conv<group=4>(x, w, b) y = Add(c, image) }"
    model = parse(text, w=random(12, 3, 1, 1), b=random(12), image=random(1, 12, 3, 3, seed=1))
    check(model, {"x": random(1, 12, 3, 3)})


# https://github.com/pytorch/pytorch/issues/180995
def test_batch_normalization_scales_the_outputs_of_a_grouped_transposed_convolution():
    x, w, scale, shift = random(1, 4, 5), random(4, 3, 1), random(6), random(6, seed=1)
    text = """g (float[1,4,5] x) => (y) {
        c = ConvTranspose<group=2>(x, w)
        y = BatchNormalization<epsilon=1.0>(c, scale, shift, mean, variance) }"""
    model = parse(text, w=w, scale=scale, shift=shift, mean=floats(*[1] * 6), variance=floats(*[3] * 6))
    convolved = np.einsum("gil,gio->gol", x.reshape(2, 2, 5), w.reshape(2, 2, 3)).reshape(1, 6, 5)
    check(model, {"x": x}, expected=[(convolved - 1) / 2 * scale[:, None] + shift[:, None]])


# https://github.com/microsoft/onnxruntime/issues/11836
@pytest.mark.parametrize(
    ("name", "dtype"), [("double", np.float64), ("int32", np.int32), ("float16", np.float16)]
)
def test_relu_and_clip_join_in_every_type(name, dtype):
    text = (
        f"g ({name}[3] x) => (y, z) {{ r = Relu(x) y = Clip(r, low, high) s = Relu(y) z = Clip(s, , low) }}"
    )
    model = parse(text, low=dtype(-1), high=dtype(2))
    check(
        model,
        {"x": np.array([-3, 1, 5], dtype)},
        expected=[np.array([0, 1, 2], dtype), np.full(3, -1, dtype)],
    )


# https://github.com/microsoft/onnxruntime/issues/32416
def test_idle_nodes_in_a_row_leave_their_output_defined():
    text = "g (float[3] x) => (y, c) { c = Cast<to=1>(x) unit = Div(one, one) y = Mul(unit, c) }"
    check(parse(text, one=np.float32(1)), {"x": random(3)}, expected=[random(3)] * 2)


# https://github.com/microsoft/onnxruntime/issues/4110
def test_a_value_inside_a_fusion_may_be_an_output():
    text = """g (float[2,4] x) => (p, gate, y) {
        p = MatMul(x, w) s = Add(p, b) gate = Sigmoid(s) y = Mul(s, gate) }"""
    check(parse(text, w=random(4, 4), b=random(4)), {"x": random(2, 4)})


# https://github.com/microsoft/onnxruntime/issues/28348
@pytest.mark.parametrize("shape", ["0,6,2", "?,6,2", "?,?,?"])
def test_joined_reshapes_keep_a_literal_zero(shape):
    text = f"g (float[{shape}] x) => (y) {{ r = Reshape(x, first) y = Reshape<allowzero=1>(r, second) }}"
    model = parse(text, first=ints(3, 2, -1), second=ints(0, 0, 3))
    check(model, {"x": random(0, 6, 2)}, expected=[random(0, 0, 3)])


# https://github.com/onnx/onnx-mlir/issues/2601
def test_a_zero_in_the_second_reshape_copies_from_the_first():
    x = random(3, 4, 2, 2)
    text = "g (float[?,4,?,2] x) => (y) { r = Reshape(x, first) y = Reshape(r, second) }"
    check(
        parse(text, first=ints(0, 2, 2, -1), second=ints(0, 0, -1)), {"x": x}, expected=[x.reshape(3, 2, 8)]
    )


# https://github.com/microsoft/onnxruntime/issues/32105
def test_a_reshape_may_give_another_its_target():
    text = "g (float[4] x, int64[1,2] s) => (y) { target = Reshape(s, flat) y = Reshape(x, target) }"
    feeds = [{"x": random(4), "s": ints(target)} for target in ([2, 2], [4, 1], [1, -1])]
    check(parse(text, flat=ints(2)), *feeds, expected=lambda _, feed: [feed["x"].reshape(feed["s"][0])])


# https://github.com/onnx/optimizer/issues/263
def test_a_slice_of_a_shape_counts_from_its_start_attribute():
    text = "g (float[2,?,4,?] x) => (y) { s = Shape<start=1>(x) y = Slice(s, last, end, axis, last) }"
    model = parse(text, last=ints(-1), end=ints(-9), axis=ints(0))
    check(model, {"x": random(2, 3, 4, 5)}, expected=[ints(5, 4, 3)])


RMS_NORM = "p = Pow(x, two) v = ReduceMean(p, last) e = Add(v, one) r = Sqrt(e) n = Div(x, r)"


# https://github.com/onnx/onnx/issues/8203
# https://github.com/microsoft/onnxruntime/issues/25855
@pytest.mark.parametrize(("data", "scale"), [((1, 1), (2,)), ((3, 3), (3, 1)), ((2, 3), (1, 1, 3))])
def test_a_factor_after_a_norm_broadcasts_freely(data, scale):
    x, factor = random(*data), random(*scale, seed=1)
    text = f"g (float{list(data)} x) => (y) {{ {RMS_NORM} y = Mul(n, f) }}"
    model = parse(text, two=np.float32(2), one=np.float32(1), last=ints(-1), f=factor)
    check(model, {"x": x}, expected=[x / np.sqrt((x * x).mean(-1, keepdims=True) + 1) * factor])


# https://github.com/microsoft/onnxruntime/pull/19600
def test_a_scalar_index_drops_an_axis_and_a_list_of_one_keeps_it():
    x = random(2, 1, 3)
    text = "g (float[?,1,3] x) => (y, z) { y = Gather<axis=1>(x, scalar) z = Gather<axis=1>(x, list) }"
    check(parse(text, scalar=np.int64(0), list=ints(0)), {"x": x}, expected=[x[:, 0], x])


# https://github.com/onnx/tensorflow-onnx/pull/1727
@pytest.mark.parametrize("axis", [1, 2, 3, -1])
def test_an_old_softmax_after_a_convolution_spans_the_trailing_axes(axis):
    x, w = random(2, 3, 2, 4), random(3, 3, 1, 1)
    model = parse(
        f"g (float[2,3,2,4] x) => (y) {{ c = Conv(x, w) y = Softmax<axis={axis}>(c) }}", opset=11, w=w
    )
    powers = np.exp(np.einsum("nchw,oc->nohw", x, w[..., 0, 0]))
    check(model, {"x": x}, expected=[powers / powers.sum(tuple(range(axis % 4, 4)), keepdims=True)])


# https://github.com/microsoft/onnxruntime/pull/29192
def test_transposing_a_dequantized_value_without_a_zero_point_keeps_its_sign():
    x = np.array([[-128, -1, 5], [127, 0, -7]], np.int8)
    text = "g (int8[2,3] x) => (y) { d = DequantizeLinear(x, s) t = Transpose(d) y = QuantizeLinear(t, s) }"
    check(parse(text, s=np.float32(0.5)), {"x": x}, expected=[x.T.clip(0).astype(np.uint8)])


# https://github.com/microsoft/onnxruntime/pull/23190
def test_explicit_zeros_count_in_an_average_but_the_pools_own_padding_does_not():
    text = "g (float[1,1,2] x) => (y) { p = Pad(x, pads) y = AveragePool<kernel_shape=[3], pads=[1,1]>(p) }"
    check(parse(text, pads=ints(0, 0, 1, 0, 0, 0)), {"x": floats([[6, 12]])}, expected=[floats([[3, 6, 9]])])


# https://github.com/microsoft/onnxruntime/pull/27375
def test_an_average_counts_the_padding_at_the_end_of_each_axis():
    text = """g (float[1,1,2,2] x) => (y) {
        y = AveragePool<kernel_shape=[2,2], pads=[0,0,1,1], count_include_pad=1>(x) }"""
    check(parse(text), {"x": floats([[[4, 4], [4, 4]]])}, expected=[floats([[[4, 2], [2, 1]]])])


# https://github.com/apache/tvm/issues/19532
# https://github.com/apache/tvm/issues/20263
def test_slice_bounds_may_change_sign_from_run_to_run():
    model = parse("g (float[?] x, int64[1] a, int64[1] b, int64[1] c) => (y) { y = Slice(x, a, b, , c) }")
    bounds = [(-2, 99, 1), (0, 5, -1), (5, 0, -1), (-1, -99, -3), (-2, 99, 1)]
    feeds = [{"x": random(9), "a": ints(a), "b": ints(b), "c": ints(c)} for a, b, c in bounds]
    check(model, *feeds, expected=lambda _, f: [f["x"][f["a"][0] : f["b"][0] : f["c"][0]]])


# https://github.com/apache/tvm/issues/20217
def test_negative_indices_count_from_the_end():
    x = random(2, 3)
    text = """g (float[2,3] x, int64[1,2] i) => (a, b, c, d) {
        a = GatherElements<axis=1>(x, i) b = GatherND(x, i)
        c = ScatterND(x, i, b) d = OneHot(i, depth, marks) }"""
    expected = [x[:1, [2, 1]], x[1:, 1], x, floats([[0, 0, 1], [0, 1, 0]])]
    check(
        parse(text, depth=np.int64(3), marks=floats(0, 1)), {"x": x, "i": ints([-1, -2])}, expected=expected
    )


# https://github.com/apache/tvm/issues/19974
def test_a_division_of_sizes_rounds_towards_zero():
    text = (
        "g (float[?] x) => (y) { n = Shape(x) m = Sub(three, n) end = Div(m, three) y = Slice(x, zero, end) }"
    )
    feeds = [{"x": random(n)} for n in (4, 6, 8, 10)]
    model = parse(text, three=ints(3), zero=ints(0))
    check(model, *feeds, expected=lambda _, feed: [feed["x"][: int((3 - feed["x"].size) / 3)]])


# https://github.com/microsoft/onnxruntime/pull/4210
def test_the_iteration_number_is_copied_out_of_a_loop():
    text = """g (int64 n) => (last, all) { last, all = Loop(n, , n) <body = b (i, c, old) => (d, new, each) {
        d = Identity(c) new = Identity(i) each = Identity(old) }> }"""
    check(parse(text), {"n": np.array(4, np.int64)}, expected=[np.int64(3), ints(4, 0, 1, 2)])


# https://github.com/onnx/onnx/issues/2082
def test_an_input_of_a_body_hides_an_outer_value_of_its_name():
    text = """g (float[2] x) => (y, x) { y = Loop(n, , x) <body = b (i, c, x) => (d, next) {
        d = Identity(c) next = Add(x, x) }> }"""
    check(parse(text, n=np.int64(3)), {"x": random(2)}, expected=[random(2) * 8, random(2)])


# https://github.com/microsoft/onnxruntime/issues/8825
# https://github.com/microsoft/onnxscript/issues/2728
@pytest.mark.parametrize("taken", [False, True])
def test_a_branch_keeps_outputs_that_fold_to_constants(taken):
    text = """g (bool c, float[2] x) => (y, z) { y, z = If(c) <
        then_branch = t () => (a, b) { a = Add(k, k) b = Identity(a) },
        else_branch = e () => (p, q) { p = Identity(x) q = Neg(k) }> }"""
    x, k = random(2), floats(1, 2)
    check(parse(text, k=k), {"c": np.array(taken), "x": x}, expected=[2 * k, 2 * k] if taken else [x, -k])


# https://github.com/microsoft/onnxruntime/pull/3047
@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
def test_random_values_are_not_common_subexpressions(level):
    model = parse("g (float[16] x) => (a, b) { a = RandomUniformLike(x) b = RandomUniformLike(x) }")
    loaded = session(model, level)
    draws = [y.tobytes() for _ in range(2) for y in loaded.run(None, {"x": random(16)})]
    assert len(set(draws)) == 4
