"""Conv and ConvTranspose, through each of their methods."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidGraph
from support import LEVELS, check, check_node, node_model, operators, parse, random, run_node, session


def convolve(x, w, b=None, *, strides=None, dilations=None, pads=None, group=1):
    """The definition, in double precision."""
    rank = x.ndim - 2
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    sizes = [
        (n - (k - 1) * d - 1) // s + 1
        for n, k, d, s in zip(padded.shape[2:], w.shape[2:], dilations, strides, strict=True)
    ]
    y = np.zeros((len(x), group, len(w) // group, *sizes))
    for tap in np.ndindex(w.shape[2:]):
        window = [
            slice(t * d, t * d + (n - 1) * s + 1, s)
            for t, d, n, s in zip(tap, dilations, sizes, strides, strict=True)
        ]
        seen = padded[(..., *window)].reshape(len(x), group, w.shape[1], *sizes)
        y += np.einsum("ngc...,gfc->ngf...", seen, w[(..., *tap)].reshape(group, len(w) // group, w.shape[1]))
    y = y.reshape(len(x), len(w), *sizes)
    return (y if b is None else y + b.reshape(-1, *[1] * rank)).astype(x.dtype)


def convolve_transposed(x, w, b, *, strides, dilations, pads, group, output_padding):
    """A convolution of the spread-out input with the mirrored kernel."""
    rank = x.ndim - 2
    spread = np.zeros(
        (*x.shape[:2], *[(n - 1) * s + 1 for n, s in zip(x.shape[2:], strides, strict=True)]), x.dtype
    )
    spread[(..., *[slice(None, None, s) for s in strides])] = x
    mirrored = np.flip(w, range(2, w.ndim)).reshape(group, -1, *w.shape[1:]).swapaxes(1, 2)
    reach = [(k - 1) * d for k, d in zip(w.shape[2:], dilations, strict=True)]
    after = [r + extra for r, extra in zip(reach, output_padding, strict=True)]
    y = convolve(
        spread,
        mirrored.reshape(-1, *mirrored.shape[2:]),
        b,
        dilations=dilations,
        pads=reach + after,
        group=group,
    )
    return y[(..., *[slice(pads[i], y.shape[2 + i] - pads[rank + i]) for i in range(rank)])]


def check_conv(x_shape, w_shape, dtype=np.float32, constant=(1, 2), **attributes):
    inputs = [random(*x_shape, dtype=dtype), random(*w_shape, dtype=dtype), random(w_shape[0], dtype=dtype)]
    tolerance = 1e-5 if dtype == np.float32 else 1e-13
    check_node(
        "Conv",
        inputs,
        constant=constant,
        expected=[convolve(*inputs, **attributes)],
        tolerance=tolerance,
        **attributes,
    )


@st.composite
def geometries(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(low, high, count=rank):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    kernel, dilations = per_axis(1, 4), per_axis(1, 3)
    sizes = [(k - 1) * d + extra for k, d, extra in zip(kernel, dilations, per_axis(1, 9), strict=True)]
    group, channels, filters = draw(
        st.sampled_from(
            [(1, 3, 20), (1, 17, 5), (2, 3, 9), (19, 1, 1), (4, 1, 2), (7, 4, 4), (3, 8, 8), (11, 2, 4)]
        )
    )
    attributes = {
        "strides": per_axis(1, 3),
        "dilations": dilations,
        "pads": per_axis(0, 3, 2 * rank),
        "group": group,
    }
    return (
        (draw(st.integers(1, 2)), group * channels, *sizes),
        (group * filters, channels, *kernel),
        attributes,
    )


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(geometries(), st.sampled_from([np.float32, np.float32, np.float64]), st.sampled_from([(1, 2), ()]))
def test_any_geometry(geometry, dtype, constant):
    x_shape, w_shape, attributes = geometry
    check_conv(x_shape, w_shape, dtype, constant, **attributes)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(geometries(), st.sampled_from([np.float32, np.float32, np.float64]), st.sampled_from([(1, 2), ()]))
def test_any_transposed_geometry(geometry, dtype, constant):
    (batch, filters, *sizes), w_shape, attributes = geometry
    attributes["output_padding"] = [stride - 1 for stride in attributes["strides"]]
    x = random(batch, w_shape[0], *[min(size, 3) + 6 * (i == 0) for i, size in enumerate(sizes)], dtype=dtype)
    attributes["pads"] = [pad * (i % len(sizes) == 0) for i, pad in enumerate(attributes["pads"])]
    inputs = [x, random(*w_shape, dtype=dtype), random(filters, dtype=dtype)]
    check_node(
        "ConvTranspose",
        inputs,
        constant=constant,
        expected=[convolve_transposed(*inputs, **attributes)],
        **attributes,
    )


def few_channels(seed):
    """Long rows of few channels, for which vectors run along the rows."""
    numbers = np.random.default_rng(seed)
    rank = 1 + seed % 3

    def per_axis(low, high, count=rank):
        return numbers.integers(low, high + 1, count).tolist()

    group, channels, filters = [(1, 1, 1), (3, 1, 1), (1, 9, 2), (2, 2, 3), (1, 1, 29), (1, 5, 4), (2, 1, 7)][
        seed % 7
    ]
    kernel, strides, dilations = per_axis(1, 4), per_axis(1, 2), per_axis(1, 1 + seed % 2)
    kernel[-1], strides[-1] = numbers.choice([1, 2, 5, 12]), int(numbers.choice([1, 1, 2, 3, 9]))
    sizes = [(k - 1) * d + extra for k, d, extra in zip(kernel, dilations, per_axis(1, 11), strict=True)]
    sizes[-1] += int(numbers.integers(30, 200 if rank > 1 else 30_000))
    pads = per_axis(0, 5 * (seed % 4 > 0), 2 * rank)
    attributes = {"strides": strides, "dilations": dilations, "pads": pads, "group": group}
    return (1 + seed % 2, group * channels, *sizes), (group * filters, channels, *kernel), attributes


@pytest.mark.parametrize("seed", range(42))
def test_few_channels(seed):
    x_shape, w_shape, attributes = few_channels(seed)
    check_conv(x_shape, w_shape, **attributes)


@pytest.mark.parametrize("seed", range(42))
def test_few_transposed_channels(seed):
    (batch, filters, *sizes), w_shape, attributes = few_channels(seed)
    sizes = [min(size, 6) + 2 for size in sizes[:-1]] + [sizes[-1] // 9 + 12]
    attributes["pads"] = [min(pad, 1 if len(sizes) > 1 else 5) for pad in attributes["pads"]]
    attributes["output_padding"] = [stride // 2 for stride in attributes["strides"]]
    inputs = [random(batch, w_shape[0], *sizes), random(*w_shape), random(filters)]
    expected = [convolve_transposed(*inputs, **attributes)]
    check_node("ConvTranspose", inputs, constant=[1, 2], expected=expected, **attributes)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "strides", "pads"),
    [
        ((2, 9, 70, 50), (9, 24, 2, 2), [2, 2], [0, 0, 0, 0]),
        ((1, 9, 90, 40), (9, 16, 4, 3), [2, 1], [1, 0, 3, 1]),
        ((1, 9, 90, 50), (9, 40, 2, 1), [3, 1], [40, 0, 0, 0]),
        ((1, 12, 3000), (12, 10, 16), [8], [4, 4]),
    ],
)
def test_transposed_images_that_are_made_band_by_band(x_shape, w_shape, strides, pads):
    inputs = [random(*x_shape), random(*w_shape), random(w_shape[1])]
    rest = {"dilations": [1] * len(strides), "group": 1, "output_padding": [s - 1 for s in strides]}
    expected = [convolve_transposed(*inputs, strides=strides, pads=pads, **rest)]
    check_node(
        "ConvTranspose", inputs, constant=[1, 2], expected=expected, strides=strides, pads=pads, **rest
    )


@pytest.mark.parametrize("level", [LEVELS.ORT_ENABLE_EXTENDED, LEVELS.ORT_ENABLE_ALL])
@pytest.mark.parametrize(
    ("channels", "group", "kernel"), [(1, 1, 5), (3, 3, 3), (3, 1, 3), (20, 5, 3), (256, 32, 3), (96, 2, 3)]
)
def test_each_method_adds_its_residual_in_place_and_activates(channels, group, kernel, level):
    text = f"""g (float[2, {channels}, 21, 45] x) => (y) {{
        before = Conv(x, mix)
        sums = Conv<group = {group}, pads = {[kernel // 2] * 4}>(x, w, b)
        joined = Add(sums, before)
        active = LeakyRelu<alpha = 0.25>(joined)
        y = Conv(active, mix)
    }}"""
    x, mix = random(2, channels, 21, 45), random(channels, channels, 1, 1)
    w, b = random(channels, channels // group, kernel, kernel), random(channels)
    model = parse(text, mix=mix, w=w, b=b)
    joined = convolve(x, w, b, group=group, pads=[kernel // 2] * 4) + convolve(x, mix)
    expected = convolve(np.maximum(joined, joined / 4), mix)
    one, many = (session(model, level, threads=threads).run(None, {"x": x})[0] for threads in (1, 5))
    np.testing.assert_allclose(one, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 20, 5, 9, 11), (20, 1, 3, 3, 3), {"pads": [1] * 6, "strides": [1, 2, 2]}),
        ((2, 20, 3, 23, 4), (20, 1, 2, 7, 1), {"pads": [1, 3, 1, 0, 3, 2], "strides": [1, 1, 2]}),
        ((1, 40, 37, 1), (40, 1, 3, 1), {"pads": [1, 0, 1, 0]}),
        ((1, 40, 37, 3), (40, 1, 5, 1), {"pads": [4, 0, 4, 0], "dilations": [2, 1]}),
        ((1, 256, 9, 19), (256, 4, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
        ((1, 48, 6, 7), (144, 1, 5, 5), {"pads": [2] * 4}),
    ],
)
def test_depthwise_volumes_columns_and_narrow_groups(x_shape, w_shape, attributes):
    check_conv(x_shape, w_shape, group=x_shape[1] // w_shape[1], **attributes)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 64, 23, 30), (80, 64, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 32, 41, 19), (48, 32, 3, 3), {"pads": [0, 2, 3, 0], "dilations": [2, 3]}),
        ((1, 256, 6, 7), (256, 256, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 64, 301), (64, 64, 3), {"pads": [5, 5], "dilations": [5]}),
        ((1, 64, 203), (96, 64, 5), {"pads": [2, 2]}),
        ((1, 96, 150, 1), (96, 96, 5, 1), {}),
        ((1, 96, 3, 90), (96, 96, 1, 7), {"pads": [1, 3, 0, 3]}),
    ],
)
def test_sizes_at_which_winograd_pays(x_shape, w_shape, attributes):
    check_conv(x_shape, w_shape, **attributes)


@pytest.mark.parametrize(
    ("channels", "width", "stride"), list(itertools.product([8, 70], [1, 7, 29, 500], [1, 2]))
)
def test_depthwise_lines(channels, width, stride):
    check_conv(
        (1, channels, 5, width),
        (channels, 1, 3, 5),
        group=channels,
        pads=[1, 2, 1, 2],
        strides=[stride, stride],
    )


@pytest.mark.parametrize("dilation", [2, 3])
def test_dilated_depthwise_lines(dilation):
    check_conv((2, 20, 9, 43), (20, 1, 5, 5), group=20, pads=[4] * 4, dilations=[dilation] * 2)


def test_small_images_are_shared_among_threads_by_channels_and_groups():
    check_conv((1, 333, 6, 7), (333, 1, 7, 7), group=333, pads=[3] * 4)
    check_conv((1, 80, 13, 11), (60, 16, 3, 3), group=5, pads=[1] * 4, strides=[1, 2])
    check_conv((1, 24, 3001), (5, 24, 4), pads=[700, 2], strides=[3])
    check_conv((1, 176, 12, 12), (208, 176, 3, 3), pads=[1] * 4)


@pytest.mark.parametrize(
    ("body", "transpositions"),
    [
        ("y = Conv(x, few)", 0),
        ("a = Conv(x, few) b = Conv<group = 3>(a, blur) y = Mul(b, b)", 0),
        ("y = Conv<group = 32>(x, deep)", 0),
        ("a = Conv<group = 32>(x, deep) y = Conv(a, wide)", 2),
        ("a = Conv(x, wide) y = Conv(a, few)", 2),
    ],
)
def test_planar_convolutions_need_no_transposition_of_their_own(body, transpositions):
    shapes = {"few": (3, 32, 3, 3), "blur": (3, 1, 5, 5), "deep": (32, 1, 3, 3), "wide": (32, 32, 2, 2)}
    weights = {name: random(*shape) for name, shape in shapes.items() if name in body}
    model = parse(f"g (float[1, 32, 70, 90] x) => (y) {{ {body} }}", **weights)
    check(model, {"x": random(1, 32, 70, 90)})
    assert operators(model).count("Transpose") == transpositions


def test_the_gaps_of_a_wide_dilation_are_not_copied():
    for x_shape, w_shape, group in [((1, 64, 40, 40), (1, 64, 3, 3), 1), ((1, 3, 40, 40), (3, 1, 3, 3), 3)]:
        x, w = random(*x_shape), random(*w_shape)
        (y,) = run_node("Conv", [x, w], constant=[1], group=group, dilations=[10**6] * 2, pads=[10**6] * 4)
        np.testing.assert_allclose(y, convolve(x, w[..., 1:2, 1:2], group=group), atol=1e-4)


def test_taps_that_see_only_padding():
    check_conv((3, 50, 1), (9, 50, 3), pads=[1, 1])
    check_conv((2, 50, 20, 30), (19, 50, 3, 2), pads=[12, 9, 12, 20], dilations=[12, 25], strides=[2, 1])
    check_conv((2, 50, 2, 5, 6), (19, 50, 3, 3, 2), pads=[1, 3, 2, 1, 1, 0], dilations=[1, 3, 2])
    check_conv((3, 6, 1), (9, 6, 3), pads=[1, 1])
    check_conv((1, 6, 2), (9, 6, 3), pads=[1, 1], strides=[2])
    check_conv((1, 2, 1), (3, 2, 1), pads=[4, 4], strides=[3])
    check_conv((2, 5, 40, 30), (7, 5, 3, 3), pads=[12] * 4, dilations=[12, 12])


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 6, 200, 190), (5, 6, 2, 2), {"pads": [0, 0, 1, 1]}),
        ((1, 12, 201, 190), (8, 6, 3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 2], "group": 2}),
        ((1, 6, 20, 190), (5, 6, 3, 2), {"pads": [170, 0, 200, 0], "dilations": [4, 1]}),
        ((1, 7, 70_000), (3, 7, 4), {"pads": [5, 2], "strides": [3]}),
        ((1, 5, 60, 40, 40), (4, 5, 3, 2, 2), {"pads": [1] * 6}),
    ],
)
def test_images_that_are_padded_band_by_band(x_shape, w_shape, attributes):
    check_conv(x_shape, w_shape, **attributes)


def test_a_depth_that_is_cut_into_parts():
    check_conv((1, 520, 5, 5), (20, 520, 3, 3), pads=[1, 1, 1, 1], strides=[2, 2])


def test_image_sizes_change_in_one_session():
    w = random(32, 32, 3, 3)
    model, _ = node_model("Conv", [random(1, 32, 4, 4), w], constant=[1], symbolic=True, pads=[1, 1, 1, 1])
    feeds = [
        {"x0": random(*shape)} for shape in [(1, 32, 20, 20), (2, 32, 1, 3), (0, 32, 4, 4), (1, 32, 33, 9)]
    ]
    check(model, *feeds, expected=lambda _, feed: [convolve(feed["x0"], w, pads=[1, 1, 1, 1])])


def test_no_input_channels_leave_the_bias():
    bias = random(3)
    (y,) = run_node("Conv", [random(1, 0, 4, 4), random(3, 0, 3, 3), bias], pads=[1, 1, 1, 1])
    np.testing.assert_array_equal(y, np.broadcast_to(bias[:, None, None], (1, 3, 4, 4)))


@pytest.mark.parametrize(
    ("w_shape", "attributes", "message"),
    [
        ((4, 2, 3, 3), {}, "channels of the input and of the weights"),
        ((4, 1, 3, 3), {"group": 3}, "cannot form 3 groups"),
        ((4, 3, 9, 9), {}, "too small for the kernel"),
        ((4, 3, 3), {}, "must have rank 3"),
        ((4, 3, 3, 3), {"strides": [0, 1]}, "strides"),
        ((4, 3, 3, 3), {"kernel_shape": [2, 2]}, "kernel_shape"),
    ],
)
def test_bad_shapes_are_named(w_shape, attributes, message):
    with pytest.raises(InvalidGraph, match=message):
        run_node("Conv", [random(1, 3, 5, 5), random(*w_shape)], **attributes)


def test_wrong_channels_at_run_time_are_named():
    model, _ = node_model("Conv", [random(1, 3, 5, 5), random(4, 3, 3, 3)], constant=[1], symbolic=True)
    with pytest.raises(InvalidArgument, match=r"Conv node .* channels .* 2 and 3"):
        session(model).run(None, {"x0": random(1, 2, 5, 5)})
