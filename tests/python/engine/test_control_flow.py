"""If, Loop and Scan."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_same, check, operators, parse, peer, random, session

TRUE, FALSE = np.array(True), np.array(False)


def test_nested_branches_capture_outer_values_and_change_shape():
    model = parse(
        """g (float[n] x, bool p, bool q) => (float[?] y) {
            a = Neg(x)
            r = If(p) <
                then_branch = t () => (float[?] u) {
                    u = If(q) <then_branch = tt () => (float[?] v) { v = Concat<axis = 0>(a, x, w) },
                               else_branch = te () => (float[?] v) { v = Mul(a, a) }>
                },
                else_branch = e () => (float[?] u) { u = Identity(a) }>
            b = Exp(x)
            s = Concat<axis = 0>(r, b)
            y = Relu(s)
        }""",
        w=random(2),
    )
    flags = [(TRUE, TRUE), (FALSE, TRUE), (TRUE, FALSE), (TRUE, TRUE)]
    check(model, *[{"x": random(n), "p": p, "q": q} for n in (3, 500) for p, q in flags], expected=peer)


def test_a_branch_that_shapes_decide_is_inlined():
    model = parse(
        """g (float[n, 1] x) => (float[n] y) {
            shape = Shape(x)
            last = Gather(shape, one)
            is_one = Equal(last, one)
            y = If(is_one) <then_branch = t () => (float[n] u) { u = Squeeze(x, axes) },
                            else_branch = e () => (float[n, 1] u) { u = Identity(x) }>
        }""",
        one=np.int64(1),
        axes=np.int64([1]),
    )
    assert "If" not in operators(model)
    check(model, {"x": random(4, 1)})


def test_an_invalid_branch_fails_only_when_taken():
    model = parse(
        """g (float[2, 3] x, bool c) => (float[2, 3] y) {
            y = If(c) <then_branch = t () => (float[2, 3] u) { m = MatMul(x, w) u = Relu(m) },
                       else_branch = e () => (float[2, 3] u) { u = Neg(x) }>
        }""",
        w=random(7, 3),
    )
    loaded, x = session(model), random(2, 3)
    with pytest.raises(InvalidArgument, match=r"If node .* MatMul node .* inner sizes"):
        loaded.run(None, {"x": x, "c": TRUE})
    assert_same(loaded.run(None, {"x": x, "c": FALSE}), [-x])


GROWING_LOOP = """g (int64 trips, float[n] x, float[3] row) => (float[?] grown, float[?, 3] rows) {
    grown, rows = Loop(trips, yes, x) <body = b (int64 i, bool go, float[?] v)
        => (bool more, float[?] next, float[3] out) {
        next = Concat<axis = 0>(v, row)
        size = Size(next)
        more = Less(size, limit)
        scale = Cast<to = 1>(i)
        out = Mul(row, scale)
    }>
}"""


def test_a_loop_carries_a_growing_value_until_trips_or_condition_end():
    model = parse(GROWING_LOOP, yes=TRUE, limit=np.int64(20))
    check(
        model,
        *[{"trips": np.array(n), "x": random(2), "row": random(3)} for n in (1, 4, 100, 2)],
        expected=peer,
    )


@pytest.mark.parametrize(("trips", "go"), [(0, TRUE), (-1, TRUE), (5, FALSE)])
def test_a_loop_that_never_runs(trips, go):
    x = random(2)
    feed = {"trips": np.array(trips), "x": x, "row": random(3)}
    check(parse(GROWING_LOOP, yes=go, limit=np.int64(20)), feed, expected=[x, np.zeros((0, 3), np.float32)])


def test_carried_values_may_swap_and_be_scanned():
    model = parse(
        """g (float[2] a, float[2] b) => (float[2] p, float[2] q, float[?, 2] seen, int64[?] steps) {
            p, q, seen, steps = Loop(three, , a, b) <body = f (int64 i, bool go, float[2] u, float[2] v)
                => (bool go, float[2] v, float[2] sum, float[2] u, int64 i) { sum = Add(u, v) }>
        }""",
        three=np.int64(3),
    )
    a, b = np.float32([1, 10]), np.float32([2, 20])
    expected = [2 * b + a, 3 * b + 2 * a, np.stack([a, b, a + b]), np.arange(3)]
    check(model, {"a": a, "b": b}, expected=expected)


def test_a_scan_output_that_changes_shape():
    model = parse(
        """g (float[1] x) => (float[?] y, float[?, ?] all) {
            y, all = Loop(two, , x) <body = f (int64 i, bool go, float[?] v)
                => (bool go, float[?] w, float[?] v) {
                w = Concat<axis = 0>(v, v)
            }>
        }""",
        two=np.int64(2),
    )
    with pytest.raises(InvalidArgument, match=r"must keep its shape.*float\[1\] to float\[2\]"):
        session(model).run(None, {"x": random(1)})


def test_scan_axes_and_directions():
    model = parse("""g (float[2] start, float[2, n] x) => (float[2] total, float[2, n] sums) {
        total, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = f (float[2] so_far, float[2] item) => (float[2] next, float[2] copy) {
                next = Add(so_far, item)
                copy = Identity(next)
            }>
    }""")

    def suffix_sums(_, feed):
        return [feed["x"].sum(1), feed["x"][:, ::-1].cumsum(1)[:, ::-1]]

    check(
        model,
        *[{"start": np.zeros(2, np.float32), "x": random(2, n)} for n in (4, 0, 1)],
        expected=suffix_sums,
    )


@pytest.mark.parametrize(
    "node",
    [
        "Scan(x) <num_scan_inputs = 1, body = b (row) => (s) { s = Neg(row) }>",
        "Loop(none, go) <body = b (i, c) => (c, s) { s = ReduceSum<keepdims = 0>(x, first) }>",
    ],
)
def test_no_iterations_keep_the_sizes_that_slices_share_with_inputs(node):
    model = parse(
        f"g (float[?, ?] x) => (y) {{ y = {node} }}", none=np.int64(0), go=TRUE, first=np.int64([0])
    )
    check(model, {"x": random(0, 2)}, {"x": random(0, 5)}, expected=lambda _, feed: [feed["x"]])
