import numpy as np
import pytest

from support import check, operators, parse, random, session


def item_of_split(width, split, position, attributes=""):
    constants = {"i": position, "first": 0} | ({} if split is None else {"split": split})
    return parse(
        f"""g (float[2, {width}] x) => (y, z) {{
            parts = SplitToSequence <axis = -1 {attributes}> (x {"" if split is None else ", split"})
            y = SequenceAt(parts, i)
            z = SequenceAt(parts, first)
        }}""",
        **constants,
    )


@pytest.mark.parametrize("position", [1, 2, -1])
@pytest.mark.parametrize("split", [3, [2, 1, 4], np.int32([2, 1, 4])])
def test_known_sizes_become_one_split(split, position):
    model = item_of_split(7, split, position)
    assert operators(model) == ["Split"]
    check(model, {"x": random(2, 7)})


@pytest.mark.parametrize(
    ("split", "position", "attributes"), [(3, 2, ""), (None, -2, ""), (None, 1, ", keepdims = 0")]
)
def test_changing_sizes(split, position, attributes):
    model = item_of_split("N", split, position, attributes)
    assert "SplitToSequence" not in operators(model)
    check(model, {"x": random(2, 7)}, {"x": random(2, 12)})


def test_the_last_of_an_unknown_number_of_parts_stays():
    model = item_of_split("N", 3, -1)
    assert "SequenceAt" in operators(model)
    check(model, {"x": random(2, 7)}, {"x": random(2, 12)})


def test_a_position_past_the_end_stays_an_error():
    with pytest.raises(Exception, match="outside a sequence of length 3"):
        session(item_of_split(7, 3, 3)).run(None, {"x": random(2, 7)})


@pytest.mark.parametrize("new_axis", [0, 1])
def test_a_list_that_is_built_and_joined(new_axis):
    model = parse(
        f"""g (float[N, 3] a, float[N, 3] b) => (y, z) {{
            s0 = SequenceEmpty()
            s1 = SequenceInsert(s0, a)
            s2 = SequenceInsert(s1, b)
            y = ConcatFromSequence <axis = -1, new_axis = {new_axis}> (s2)
            z = SequenceAt(s2, i)
        }}""",
        i=-2,
    )
    assert not [op for op in operators(model) if "Sequence" in op]
    a, b = random(2, 3), random(2, 3, seed=1)
    check(model, {"a": a, "b": b}, expected=[(np.stack if new_axis else np.concatenate)([a, b], -1), a])


def test_insertion_at_a_position_is_no_append():
    text = """g (float[1] a, float[2] b) => (y) {
        s = SequenceConstruct(a)
        t = SequenceInsert(s, b, i)
        y = SequenceAt(t, i)
    }"""
    check(parse(text, i=0), {"a": random(1), "b": random(2)}, expected=[random(2)])
