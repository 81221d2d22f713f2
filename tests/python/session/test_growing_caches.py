"""With `session.grow_caches_in_place`, a present that comes back as the past is extended, not copied."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import sardonyx
from support import PLAIN, assert_same, parse, random, session

ENTRY = "session.grow_caches_in_place"
GROW = {ENTRY: "1"}
BATCH, HEADS, SIZE = 2, 3, 8


def decoder(*, outputs="", nodes=""):
    new, past = f"float[b, {HEADS}, s, {SIZE}]", f"float[b, {HEADS}, p, {SIZE}]"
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
