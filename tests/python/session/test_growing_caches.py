"""With `session.grow_caches_in_place`, a present that comes back as the past is extended, not copied."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import sardonyx
from support import PLAIN, assert_same, operators, parse, random, session

ENTRY = "session.grow_caches_in_place"
GROW = {ENTRY: "1"}
BATCH, HEADS, SIZE = 2, 3, 8


def decoder(*, outputs="", nodes="", element="float"):
    new, past = f"{element}[b, {HEADS}, s, {SIZE}]", f"{element}[b, {HEADS}, p, {SIZE}]"
    return parse(f"""
        decoder ({new} q, {new} k, {new} v, {past} past_k, {past} past_v)
             => (y, keys, values {outputs}) {{
            keys = Concat <axis = -2> (past_k, k)
            values = Concat <axis = 2> (past_v, v)
            turned = Transpose <perm = [0, 1, 3, 2]> (keys)
            scores = MatMul (q, turned)
            weights = Softmax (scores)
            y = MatMul (weights, values)
            {nodes}
        }}""")


def feed_after(outputs=None, count=1, seed=0):
    empty = np.zeros((BATCH, HEADS, 0, SIZE), np.float32)
    keys, values = outputs[1:3] if outputs else (empty, empty)
    new = {name: random(BATCH, HEADS, count, SIZE, seed=3 * seed + i) for i, name in enumerate("qkv")}
    return {**new, "past_k": keys, "past_v": values}


def checked_run(growing, feed, model=None):
    """Runs the feed, and checks the bits against a session without the entry on dense copies."""
    expected = session(model or decoder()).run(None, {name: x.copy() for name, x in feed.items()})
    outputs = growing.run(None, feed)
    assert_same(outputs, expected, 0)
    return outputs


@pytest.fixture
def growing():
    return session(decoder(), **GROW)


@pytest.fixture
def prompt(growing):
    return checked_run(growing, feed_after(count=5))


def test_by_default_outputs_are_contiguous_writable_and_independent():
    plain = session(decoder())
    first = plain.run(None, feed_after(count=5))
    second = plain.run(None, feed_after(first))
    assert all(x.flags.c_contiguous and x.flags.writeable for x in second)
    assert not np.shares_memory(first[1], second[1])


@pytest.mark.parametrize("threads", [1, 2])
def test_decoding_gives_the_same_bits_and_seldom_moves_the_cache(threads):
    growing = session(decoder(), threads=threads, **GROW)
    history = [checked_run(growing, feed_after(count=0))]
    for step, count in enumerate([3, 0, *[1] * 60, 700, 1, 9, 1]):
        history.append(checked_run(growing, feed_after(history[-1], count, step)))
    for i in (1, 2):
        assert len({outputs[i].ctypes.data for outputs in history[1:]}) <= 5
        for outputs in history:
            assert_same(outputs[i], history[-1][i][:, :, : outputs[i].shape[2]], 0)


def test_steps_share_read_only_memory(growing, prompt):
    _, keys, _ = step = checked_run(growing, feed_after(prompt))
    assert np.shares_memory(keys, prompt[1])
    assert not keys.flags.c_contiguous
    assert step[0].flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        keys[0] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        keys.setflags(write=True)
    twice = growing.run(["keys", "keys"], feed_after(step))
    assert_same(twice[0], twice[1], 0)
    assert np.shares_memory(twice[1], keys)


def test_branching_from_an_old_past_copies(growing, prompt):
    past = checked_run(growing, feed_after(prompt, 3))
    first = checked_run(growing, feed_after(past, seed=1))
    kept = [x.copy() for x in first]
    second = checked_run(growing, feed_after(past, seed=2))
    assert first[1].strides != second[1].strides
    assert not np.shares_memory(first[1], second[1])
    assert_same(first, kept, 0)
    for branch in (first, second):
        assert np.shares_memory(checked_run(growing, feed_after(branch, seed=3))[1], branch[1])


def test_of_many_threads_one_extends_the_past(growing, prompt):
    with ThreadPoolExecutor(4) as pool:
        branches = list(pool.map(lambda seed: growing.run(None, feed_after(prompt, seed=seed)), range(16)))
    assert sum(np.shares_memory(branch[1], prompt[1]) for branch in branches) == 1
    for seed, branch in enumerate(branches):
        assert_same(branch, checked_run(growing, feed_after(prompt, seed=seed)), 0)


@pytest.mark.parametrize(
    "change", [lambda x: x[::-1], lambda x: x[[1, 1]], lambda x: x[:, :, :3], lambda x: x[:, :, 2:], np.copy]
)
def test_a_changed_past_is_read_as_it_looks(growing, prompt, change):
    outputs = checked_run(growing, feed_after([change(x) for x in prompt]))
    assert not np.shares_memory(outputs[1], prompt[1])


def test_one_cache_may_be_fed_to_every_input(growing, prompt):
    checked_run(growing, dict.fromkeys(["q", "k", "v", "past_k", "past_v"], prompt[1]))


def test_other_sessions_take_a_cache(prompt):
    checked_run(session(decoder(), **GROW), feed_after(prompt))
    assert checked_run(session(decoder()), feed_after(prompt))[1].flags.writeable
    (same,) = session(parse("g (float[a, b, c, d] x) => (y) { y = Identity (x) }")).run(
        None, {"x": prompt[1]}
    )
    assert_same(same, prompt[1], 0)
    assert same.flags.writeable
    joining = parse("g (seq(float[a, b, c, d]) x) => (y) { y = ConcatFromSequence <axis = 0> (x) }")
    assert_same(session(joining).run(None, {"x": prompt[1:]})[0], np.concatenate(prompt[1:]), 0)


def test_a_failed_run_leaves_the_past_usable(growing, prompt):
    with pytest.raises(sardonyx.Error, match="not joined"):
        growing.run(None, {**feed_after(prompt, seed=1), "v": random(1, HEADS, 1, SIZE)})
    checked_run(growing, feed_after(prompt))


@pytest.mark.parametrize(
    ("node", "grows"),
    [
        ("z = Shape (keys)", True),
        ("z = Shape (past_k)", True),
        ("z = Neg (keys)", False),
        ("z = Neg (past_k)", False),
        ("z = Flatten (keys)", False),
        ("z = Identity (past_k)", False),
    ],
)
def test_a_cache_that_something_else_reads_stays_dense(node, grows):
    model = decoder(outputs=", z", nodes=node)
    growing = session(model, **GROW)
    first = checked_run(growing, feed_after(count=5), model)
    second = checked_run(growing, feed_after(first), model)
    assert np.shares_memory(first[1], second[1]) == grows
    assert np.shares_memory(first[2], second[2])


def test_warns_only_if_nothing_qualifies(capfd):
    session(decoder(), **GROW)
    assert capfd.readouterr().err == ""
    session(decoder(), PLAIN, **GROW)
    assert "no cache that can grow in place" in capfd.readouterr().err


def test_no_file_holds_the_appending_operator(tmp_path):
    options = sardonyx.SessionOptions()
    options.add_session_config_entry(ENTRY, "1")
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    sardonyx.InferenceSession(decoder().SerializeToString(), options)
    saved = onnx.load(tmp_path / "saved.onnx")
    assert checked_run(session(saved), feed_after(count=2))[1].flags.writeable
    assert not checked_run(session(saved, **GROW), feed_after(count=2))[1].flags.writeable

    concat = next(node for node in saved.graph.node if node.op_type == "Concat")
    concat.domain, concat.op_type = "ai.sardonyx", "AppendInPlace"
    with pytest.raises(sardonyx.Error, match="AppendInPlace"):
        session(saved)


def test_a_cache_keeps_growing_through_ort_values_and_is_dense_at_its_address(growing, prompt):
    first = feed_after(prompt)
    values = {name: sardonyx.OrtValue.ortvalue_from_numpy(array) for name, array in first.items()}
    _, values["past_k"], values["past_v"] = growing.run_with_ort_values(None, values)
    _, keys, _ = growing.run_with_ort_values(None, values)
    assert np.shares_memory(keys.numpy(), values["past_k"].numpy())
    expected = np.concatenate([first["past_k"], first["k"], first["k"]], axis=2)
    assert ctypes.string_at(keys.data_ptr(), keys.tensor_size_in_bytes()) == expected.tobytes()


def test_a_cache_that_comes_back_through_another_library_keeps_growing(growing, prompt):
    class Foreign:
        def __init__(self, array):
            self.array, self.__array_interface__ = array, array.__array_interface__

    outputs = checked_run(growing, feed_after([np.asarray(Foreign(x)) for x in prompt]))
    assert np.shares_memory(outputs[1], prompt[1])


ELEMENTS = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
#: Each reads q, k and v as batch x positions x hidden.
OPERATORS = {
    "Attention": f"""Attention <q_num_heads = {HEADS}, kv_num_heads = {HEADS}, is_causal = 1>
        (q, k, v, , past_k, past_v)""",
    "MultiHead": f"com.microsoft.MultiHeadAttention <num_heads = {HEADS}> (q, k, v, , , , past_k, past_v)",
    "GroupQuery": f"""com.microsoft.GroupQueryAttention <num_heads = {HEADS}, kv_num_heads = {HEADS}>
        (q, k, v, past_k, past_v, last, total)""",
}


def operator_decoder(operator, element="float"):
    new, past = f"{element}[b, s, {HEADS * SIZE}]", f"{element}[b, {HEADS}, p, {SIZE}]"
    return parse(
        f"""g ({new} q, {new} k, {new} v, {past} past_k, {past} past_v, int32[b] last, int32 total)
            => (y, keys, values) {{ y, keys, values = {OPERATORS[operator]} }}""",
        opset=24,
    )


def operator_feed(outputs, count, seed, dtype=np.float32):
    feed = feed_after(outputs, count, seed)
    for name in "qkv":
        feed[name] = feed[name].reshape(BATCH, count, -1)
    total = feed["past_k"].shape[2] + count
    lengths = {"last": np.full(BATCH, total - 1, np.int32), "total": np.array(total, np.int32)}
    return {name: x.astype(dtype, copy=False) for name, x in feed.items()} | lengths


def assert_decodes_in_place(model, make_feed, caches=(1, 2)):
    """`make_feed` takes the last outputs, the number of new tokens and a seed."""
    growing = session(model, **GROW)
    history = [checked_run(growing, make_feed(None, 3, 0), model)]
    for step in range(1, 25):
        history.append(checked_run(growing, make_feed(history[-1], 1, step), model))
    checked_run(growing, make_feed(history[-3], 1, 99), model)
    for i in caches:
        assert len({outputs[i].ctypes.data for outputs in history[1:]}) <= 2
        for outputs in history:
            assert_same(outputs[i], history[-1][i][..., : outputs[i].shape[-2], :], 0)


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_an_attention_operator_grows_its_cache(operator, element):
    assert_decodes_in_place(
        operator_decoder(operator, element), lambda *step: operator_feed(*step, ELEMENTS[element])
    )


def test_keys_and_values_in_one_tensor_grow():
    model = parse(
        f"""g (float[b, s, 5] x, float[2, b, {HEADS}, p, {SIZE}] past) => (y, present) {{
            y, present = com.microsoft.Attention <num_heads = {HEADS}, unidirectional = 1>
                (x, w, , , past) }}""",
        w=random(5, 3 * HEADS * SIZE),
    )

    def make_feed(outputs, count, seed):
        return {
            "x": random(BATCH, count, 5, seed=seed),
            "past": outputs[1] if outputs else random(2, BATCH, HEADS, 0, SIZE),
        }

    assert_decodes_in_place(model, make_feed, [1])


def test_a_shorter_sequence_does_not_write_into_a_held_cache():
    model = operator_decoder("GroupQuery")
    growing = session(model, **GROW)
    first = checked_run(growing, operator_feed(None, 5, 0), model)
    kept = [x.copy() for x in first]
    second = checked_run(growing, operator_feed(first, 1, 1) | {"last": np.array([5, 2], np.int32)}, model)
    assert_same(first, kept, 0)
    checked_run(growing, operator_feed(second, 1, 2), model)


@pytest.mark.parametrize("element", ["float16", "bfloat16"])
def test_a_half_cache_is_never_widened(element):
    dtype = ELEMENTS[element]
    model = decoder(element=element)
    # The new keys are computed, and so are floats until they are appended.
    model.graph.node.insert(0, onnx.helper.make_node("Tanh", ["k"], ["computed"]))
    model.graph.node[1].input[1] = "computed"

    def make_feed(*step):
        return {name: x.astype(dtype, copy=False) for name, x in feed_after(*step).items()}

    assert_decodes_in_place(model, make_feed)
    assert operators(model).count("Cast") == 4  # Of q and k, and to the new keys and y.
    y, keys, values = session(model).run(None, feed := make_feed(None, 5))
    weights = np.exp(feed["q"].astype(np.float64) @ keys.astype(np.float64).swapaxes(2, 3))
    expected = weights / weights.sum(3, keepdims=True) @ values.astype(np.float64)
    assert_same(y, expected.astype(dtype), ml_dtypes.finfo(dtype).eps)


def merged_decoder(nodes=""):
    """As Optimum merges an encoder-decoder's first step with its later ones."""
    new, past = f"float[b, {HEADS}, s, {SIZE}]", f"float[b, {HEADS}, p, {SIZE}]"

    def attend(result, query, keys, values):
        return f"""{result}_k = Transpose <perm = [0, 1, 3, 2]> ({keys})
            {result}_s = MatMul ({query}, {result}_k)
            {result}_w = Softmax ({result}_s)
            {result} = MatMul ({result}_w, {values})"""

    return parse(f"""
        g (bool later, {new} q, {new} k, {new} v, {past} past_k, {past} past_v, {past} past_cross)
            => (y, keys, values, cross {", z" if nodes else ""}) {{
            y, keys, values, cross = If (later) <
                then_branch = t () => (a, a_keys, a_values, a_cross) {{
                    a_keys = Concat <axis = 2> (past_k, k)
                    a_values = Concat <axis = 2> (past_v, v)
                    a_cross = Identity (past_cross)
                    {attend("own", "q", "a_keys", "a_values")}
                    {attend("a", "own", "past_cross", "past_cross")} }},
                else_branch = e () => (b, b_keys, b_values, b_cross) {{
                    b_keys = Identity (k)
                    b_values = Identity (v)
                    b_cross = Neg (v)
                    {attend("b", "q", "k", "v")} }}>
            {nodes}
        }}""")


def merged_feed(outputs, count, seed):
    feed = feed_after(outputs, count, seed)
    return {
        **feed,
        "later": np.array(outputs is not None),
        "past_cross": outputs[3] if outputs else feed["past_k"],
    }


def test_caches_inside_a_branch_grow_and_cross_attention_is_not_copied():
    assert_decodes_in_place(merged_decoder(), merged_feed, [1, 2, 3])


@pytest.mark.parametrize("node", ["z = Neg (keys)", "z = Neg (past_k)"])
def test_a_branch_keeps_a_cache_dense_for_a_reader_outside(node):
    model = merged_decoder(node)
    assert_decodes_in_place(model, merged_feed, [2, 3])
    outputs = session(model, **GROW).run(None, merged_feed([random(BATCH, HEADS, 4, SIZE)] * 4, 1, 0))
    assert outputs[1].flags.c_contiguous
