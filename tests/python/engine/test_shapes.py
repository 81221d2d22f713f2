"""Shapes that change between runs, that depend on data, or that the file declares wrongly."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_same, check, parse, random, session


def test_a_shape_given_as_an_input_is_followed():
    model = parse("g (float[12] x, int64[2] s) => (float[?, ?] y) { r = Reshape(x, s) y = Softmax(r) }")
    check(model, *[{"x": random(12), "s": np.int64(s)} for s in ([3, 4], [4, 3], [4, 3], [-1, 1])])


def test_a_shape_that_depends_on_data_reaches_later_steps():
    model = parse("""g (float[6] x) => (float[?] y, int64 count) {
        where = NonZero(x)
        picked = Gather(x, where)
        y = Exp(picked)
        count = Size(y)
    }""")
    check(model, *[{"x": np.float32(x)} for x in ([0, 1, 0, 2, 0, 0], [1] * 6, [0] * 6, [0, 0, 0, 0, 0, 3])])


def test_shared_dimension_names_are_not_trusted():
    model = parse(
        """g (float[n, 4] a, float[n, 4] b) => (float[n, 4] y, int64[2] s) {
            p = MatMul(a, w)
            q = Add(p, b)
            y = Relu(q)
            s = Shape(q)
        }""",
        w=random(4, 4),
    )
    check(
        model, *[{"a": random(m, 4), "b": random(n, 4, seed=1)} for m, n in [(3, 3), (1, 5), (5, 1), (2, 2)]]
    )


@pytest.mark.parametrize("declared", ["[7]", "[2, 3, 1]", "[-1, 9]", ""])
def test_a_wrongly_declared_output_has_its_real_shape(declared):
    model = parse(f"g (float[n, 3] x) => (float{declared} y) <float[9, 9] r> {{ r = Relu(x) y = Neg(r) }}")
    x = random(2, 3)
    check(model, {"x": x}, expected=[-np.maximum(x, 0)])


def test_outputs_are_independent_of_inputs_constants_each_other_and_later_runs():
    model = parse(
        """g (float[n] x) => (float[n] same, float[n] a, float[1, n] b, float[2] c, int64[1] s) {
            same = Identity(x)
            a = Neg(x)
            b = Unsqueeze(a, axes)
            c = Identity(w)
            s = Shape(x)
        }""",
        w=np.float32([1, 2]),
        axes=np.int64([0]),
    )
    loaded, x = session(model), random(50_000)
    expected = [x.copy(), -x, -x[None], np.float32([1, 2]), np.int64([len(x)])]
    kept = loaded.run(None, {"x": x})
    for _ in range(3):
        outputs = loaded.run(None, {"x": x})
        for output, wanted in zip(outputs, expected, strict=True):
            assert_same(output, wanted)
            output[...] = 0
    assert_same([x, *kept], [expected[0], *expected])


def test_a_value_still_needed_is_not_overwritten_in_place():
    model = parse(
        """g (float[4, 4] x) => (float[4, 4] y) {
            a = Exp(x)
            view = Reshape(a, flat)
            b = Neg(a)
            p = MatMul(b, w)
            c = Add(p, b)
            back = Reshape(view, square)
            y = MatMul(c, back)
        }""",
        w=random(4, 4),
        flat=np.int64([16]),
        square=np.int64([4, 4]),
    )
    check(model, {"x": random(4, 4, seed=1)})


def test_a_failed_run_leaves_the_session_usable():
    loaded = session(parse("g (float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }"))
    for _ in range(2):
        with pytest.raises(InvalidArgument, match=r"Add node 'y' with inputs \(float\[2\], float\[3\]\)"):
            loaded.run(None, {"a": random(2), "b": random(3)})
        assert_same(loaded.run(None, {"a": random(2), "b": random(2)}), [2 * random(2)])


@pytest.mark.parametrize(
    ("nodes", "rank"),
    [
        ("y = Transpose<perm = [0, 2, 1]>(x)", 3),
        ("u = Unsqueeze(x, first) y = Flatten<axis = 2>(u)", 2),
    ],
)
def test_rewritten_views_keep_several_empty_axes(nodes, rank):
    model = parse(f"g (float[?, 1, ?] x) => (y) {{ {nodes} }}", first=np.int64([0]))
    for n, c in [(0, 0), (0, 3), (3, 0)]:
        check(model, {"x": random(n, 1, c)}, expected=[random(*(n, c, 1)[:rank])])
