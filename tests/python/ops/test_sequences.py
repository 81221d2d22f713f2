import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from support import PLAIN, assert_same, check, node_model, parse, random, session


def index(value):
    return np.array(value, np.int64)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8, bool, object])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("split", [None, 2, [1, 0, 4]])
def test_split_and_join_again(dtype, axis, split):
    x = random(5, 5, 5) * 9
    x = x.astype(str).astype(object) if dtype is object else x.astype(dtype)
    model, feed = node_model("SplitToSequence", [x, None if split is None else index(split)], axis=axis)
    model.graph.node.append(helper.make_node("ConcatFromSequence", ["y0"], ["whole"], axis=axis))
    model.graph.output.append(helper.make_empty_tensor_value_info("whole"))
    cuts = 5 if split is None else [2, 4] if split == 2 else [1, 1]
    check(model, feed, expected=[np.split(x, cuts, axis), x], tolerance=0)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_stacking(axis):
    model = parse(f"g (seq(float) s) => (y) {{ y = ConcatFromSequence <axis = {axis}, new_axis = 1> (s) }}")
    items = [random(2, 3, seed=i) for i in range(4)]
    check(model, {"s": items}, {"s": items[:1]}, expected=lambda _, feed: [np.stack(feed["s"], axis)])


@pytest.mark.parametrize("position", range(-3, 3))
def test_positions_count_as_in_python(position):
    model = parse("""g (seq(float) s, float[1] x, int64 i) => (at, inserted, erased, length) {
        at = SequenceAt(s, i)
        inserted = SequenceInsert(s, x, i)
        erased = SequenceErase(s, i)
        length = SequenceLength(inserted)
    }""")
    items, x = [random(n) for n in (2, 0, 4)], random(1)
    inserted, erased = items.copy(), items.copy()
    inserted.insert(position, x)
    del erased[position]
    feed = {"s": items, "x": x, "i": index(position)}
    check(model, feed, expected=[items[position], inserted, erased, index(4)])


def test_items_appended_in_a_loop_outlive_the_buffers_they_came_from():
    model = parse("""g (int64 n, float[2] x) => (list) {
        empty = SequenceEmpty()
        last, list = Loop(n, "", x, empty) <body = b (i, go, value, before) => (go, doubled, after) {
            doubled = Add(value, value)
            after = SequenceInsert(before, doubled)
        }>
    }""")
    loaded, x = session(model), random(2)
    first = loaded.run(None, {"n": index(20), "x": x})
    assert loaded.run(None, {"n": index(0), "x": x}) == [[]]
    loaded.run(None, {"n": index(5), "x": -x})
    assert_same(first, [[x * 2**i for i in range(1, 21)]], 0)


def test_results_share_nothing_with_inputs_or_each_other():
    x = random(3)
    (items,) = session(parse("g (float[3] x) => (s) { s = SequenceConstruct(x, x) }")).run(None, {"x": x})
    items[0][:] = 0
    assert_same([items[1], x], [random(3)] * 2, 0)


def test_optionals_that_come_and_go():
    model = parse("""g (optional(float[N]) o) => (y) {
        has = OptionalHasElement(o)
        y = If(has) <then_branch = t () => (a) { x = OptionalGetElement(o) a = Neg(x) },
                     else_branch = e () => (b) { b = Constant <value_floats = [7.0]> () }>
    }""")
    feeds = [{"o": random(2)}, {"o": None}, {"o": random(5)}, {"o": random(0)}, {}]
    check(model, *feeds, expected=lambda _, f: [np.float32([7]) if f.get("o") is None else -f["o"]])


def test_an_empty_optional():
    model = parse("g () => (o, has) { o = Optional <type = float[2]> () has = OptionalHasElement(o) }")
    assert session(model).run(None, {}) == [None, False]


@pytest.mark.parametrize(
    ("node", "lengths", "message"),
    [
        ("SequenceAt(s, i)", [1, 1], "position 2 is outside a sequence of length 2"),
        ("SequenceInsert(s, x, i)", [1], "position 2 is outside"),
        ("SequenceInsert(s, i)", [], "cannot be inserted"),
        ("SequenceErase(s)", [], "empty sequence"),
        ("SequenceLength(x)", [], "must be a sequence"),
        ("SequenceConstruct(x, i)", [], "same element type"),
        ("ConcatFromSequence <axis = 0> (s)", [], "empty sequence"),
        ("ConcatFromSequence <axis = 0, new_axis = 1> (s)", [1, 2], "cannot be joined"),
        ("ConcatFromSequence <axis = 1> (s)", [1], "axis"),
        ("SplitToSequence(x, zero)", [], "must be positive"),
        ("SplitToSequence(x, sizes)", [], "adds up to 4"),
        ("OptionalGetElement(o)", [], "holds no value"),
    ],
)
def test_bad_input(node, lengths, message):
    text = f"g (seq(float) s, float[3] x, int64 i, optional(float[1]) o) => (y) {{ y = {node} }}"
    feed = {"s": [random(n) for n in lengths], "x": random(3), "i": index(2)}
    with pytest.raises(Exception, match=message):
        session(parse(text, zero=index(0), sizes=index([2, 2])), PLAIN).run(None, feed)


@pytest.mark.parametrize("counted", ["longer", "twice", "s"])
def test_a_list_is_edited_in_place_only_where_nothing_else_sees_it(counted):
    model = parse(f"""g (seq(float) start, int64 trips, float[1] x) => (grown, kept, lengths) {{
        one = Constant <value = bool {{1}}> ()
        kept = SequenceInsert(start, x)
        grown, last, lengths = Loop(trips, one, kept, x) <body = body (
            int64 i, bool go, seq(float) s, float[1] v
        ) => (bool on, seq(float) longer, float[1] next, int64 length) {{
            on = Identity(go)
            next = Add(v, x)
            twice = SequenceInsert(s, v)
            thrice = SequenceInsert(twice, next)
            longer = SequenceErase(thrice)
            length = SequenceLength({counted})
        }}>
    }}""")
    one = np.ones(1, np.float32)
    feed = {"start": [0 * one], "trips": index(4), "x": one}
    lengths = np.arange(2, 6) + (counted != "s")
    check(
        model, feed, feed, expected=[[value * one for value in (0, 1, 1, 2, 3, 4)], [0 * one, one], lengths]
    )
