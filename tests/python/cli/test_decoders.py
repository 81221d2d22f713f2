"""The commands make up a decoder's inputs, and `bench` gives its tokens a second."""

import numpy as np
import pytest

from sardonyx import InferenceSession, _native
from sardonyx._cli.feeds import build_feed
from sardonyx._measure.decoders import Decoder
from sardonyx._measure.generation import Generator
from support import random

BRIEFLY = ("--seconds", 0.001, "--tokens", 3)
TABLES = {"words": random(50, 8), "places": random(64, 8, seed=1), "head": random(8, 50)}

#: As optimum exports GPT-2. It fails unless mask, positions and past agree.
PLAIN = """g (int64[batch, new] input_ids, int64[batch, total] attention_mask, int64[batch, new] position_ids,
           float[batch, past, 8] past_0) => (float[batch, new, 50] logits, float[batch, total, 8] present_0) {
    w = Gather(words, input_ids) p = Gather(places, position_ids) x = Add(w, p)
    present_0 = Concat<axis = 1>(past_0, x)
    mask = Cast<to = 1>(attention_mask) seen = Einsum<equation = "bt,btc->bc">(mask, present_0)
    context = Unsqueeze(seen, one) y = Add(x, context) logits = MatMul(y, head)
}"""

#: As onnxruntime-genai's builder makes a hybrid, with an open size of a head, and a state beside the cache.
GROUPED = """g (int64[batch, new] input_ids, int64[batch, total] attention_mask,
             float[batch, 1, past, size] past_key, float[batch, 1, past, size] past_value,
             float[batch, 1, 8] past_state)
    => (float[batch, new, 50] logits, float[batch, 1, total, size] present_key,
        float[batch, 1, total, size] present_value, float[batch, 1, 8] present_state) {
    x = Gather(words, input_ids)
    lengths = ReduceSum<keepdims = 0>(attention_mask, one)
    lasts = Sub(lengths, one) last = Cast<to = 6>(lasts)
    longest = ReduceMax<keepdims = 0>(lengths) all = Cast<to = 6>(longest)
    y, present_key, present_value = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
        x, x, x, past_key, past_value, last, all)
    news = ReduceSum(x, one) present_state = Add(past_state, news)
    z = Add(y, present_state) logits = MatMul(z, head)
}"""

#: As optimum merges Whisper's and T5's decoders: only the first call computes the cross-attention cache.
MERGED = """g (int64[batch, new] input_ids, float[batch, frames, 8] encoder_hidden_states,
            int64[batch, frames] encoder_attention_mask, bool[1] use_cache_branch,
            float[batch, past, 8] past_decoder, float[batch, frames_out, 8] past_encoder)
    => (float[batch, new, 50] logits, float[?, ?, 8] present_decoder, float[?, ?, 8] present_encoder) {
    x = Gather(words, input_ids)
    present_decoder, present_encoder, heard = If(use_cache_branch) <
        then_branch = a () => (longer, none, old) {
            longer = Concat<axis = 1>(past_decoder, x) none = Identity(empty) old = Identity(past_encoder) },
        else_branch = b () => (first, cross, fresh) {
            first = Identity(x) cross = Tanh(encoder_hidden_states) fresh = Identity(cross) }>
    mask = Cast<to = 1>(encoder_attention_mask) gist = Einsum<equation = "bt,btc->bc">(mask, heard)
    context = Unsqueeze(gist, one) said = ReduceSum(present_decoder, one)
    y = Sum(x, context, said) logits = MatMul(y, head)
}"""

#: As exports for accelerators are: every size is fixed, and the caller cuts the present down to a past.
STATIC = """g (int64[1, 1] input_ids, float[1, 7, 8] past_0)
    => (float[1, 1, 50] logits, float[1, 8, 8] present_0) {
    x = Gather(words, input_ids) present_0 = Concat<axis = 1>(past_0, x)
    y = ReduceSum(present_0, one) logits = MatMul(y, head)
}"""
KINDS = {"plain": PLAIN, "grouped": GROUPED, "merged": MERGED}
EACH_KIND = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def decoder(save):
    def write(kind):
        text = KINDS.get(kind, kind)
        constants = TABLES | {"one": np.int64([1]), "empty": np.zeros((0, 1, 8), np.float32)}
        return save(text, **{name: value for name, value in constants.items() if name in text})

    return write


@EACH_KIND
@pytest.mark.parametrize("command", ["run", "profile --seconds 0.01", "verify --vs onnxruntime"])
def test_commands_make_up_a_step(cli, decoder, kind, command):
    said = cli(*command.split(), decoder(kind)).err
    assert "1 new token after 31 cached" in said
    assert "--shape past=N" in said
    assert "so they are 1" not in said


@pytest.mark.parametrize(
    ("shapes", "batch", "past", "new"),
    [
        (["new=5"], 1, 0, 5),
        (["past=9", "batch=2"], 2, 9, 1),
        (["total=7"], 1, 6, 1),
        (["past=2", "total=7"], 1, 2, 5),
        (["input_ids=3,4", "past=6"], 3, 6, 4),
    ],
)
def test_the_lengths_follow_from_those_given(decoder, shapes, batch, past, new):
    feed = build_feed(decoder("plain"), None, shapes)
    assert feed["past_0"].shape == (batch, past, 8)
    assert feed["input_ids"].shape == (batch, new)
    np.testing.assert_array_equal(feed["attention_mask"], np.ones((batch, past + new)))
    np.testing.assert_array_equal(feed["position_ids"], [range(past, past + new)] * batch)


def test_given_tokens_get_the_rest_made_up(decoder):
    feed = build_feed(decoder("merged"), ["input_ids=[[4, 5, 6]]"], ["frames=11"])
    assert feed["input_ids"].tolist() == [[4, 5, 6]]
    assert feed["use_cache_branch"].tolist() == [False]
    assert (feed["past_decoder"].shape, feed["past_encoder"].shape) == ((1, 0, 8), (1, 11, 8))


def test_a_sliding_cache_has_room_for_its_window(cli, decoder):
    text = GROUPED.replace("past, size", "past_sliding_length, size")
    model = decoder(
        text.replace("<num_heads", "<sliding_window_cache = 1, local_window_size = 40, num_heads")
    )
    assert cli("run", model, "--json").json["inputs"]["past_key"] == [1, 1, 40, 8]
    assert len(cli("bench", model, "--prompt", "2,50", "-t", 1, *BRIEFLY, "--json").json["races"]) == 2


def test_a_past_without_tokens_is_no_decoder(cli, save):
    model = save(
        "g (float[n, 4] past_values) => (float[n, 4] present_values) { present_values = Neg(past_values) }"
    )
    assert "decoder" not in cli("run", model).err
    assert "are for a decoder" in cli("bench", model, "--prompt", 8, status=1).err


@EACH_KIND
@pytest.mark.parametrize("runtime", ["sardonyx", "onnxruntime"])
def test_the_cache_is_carried_from_token_to_token(decoder, monkeypatch, kind, runtime):
    """The last token's logits are those of one call on all the tokens."""
    model, made, make_up = decoder(kind), [], Decoder.make_up
    generator = Generator(
        runtime, model, Decoder.recognize(_native.summarize_model(model)).with_inferred_sizes(model), 1
    )
    generator.start()

    def noting(self, name, *arguments):
        made.append((name, make_up(self, name, *arguments)))
        return made[-1][1]

    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "make_up", noting)
        generator.generate(5, 4)
    feed = build_feed(model, None, ["new=9"]) | {name: value for name, value in made if "encoder" in name}
    feed |= {name: np.zeros_like(value) for name, value in feed.items() if name.startswith("past")}
    feed["input_ids"] = np.hstack([value for name, value in made if name == "input_ids"])
    expected = InferenceSession(model).run(["logits"], feed)[0][:, -1]
    np.testing.assert_allclose(generator._cache.logits()[:, -1], expected, atol=1e-3)


@pytest.mark.parametrize(("kind", "way"), [("plain", "fed back"), ("grouped", "one buffer")])
def test_bench_races_the_runtimes_at_each_prompt(cli, decoder, kind, way):
    options = ("--prompt", "9,4", "--vs", "onnxruntime", "-t", 1, "--shape", "batch=2", "--json")
    report = cli("bench", decoder(kind), *options, *BRIEFLY).json
    assert (report["batch"], [race["prompt"] for race in report["races"]]) == (2, [4, 9])
    ours, theirs = report["races"][1]["results"].values()
    assert theirs["cache"] == way
    assert theirs["difference"] < 1e-5
    assert ours["prompt_tokens_per_second"] > 0
    assert ours["decoded_tokens_per_second"] > 0


def test_bench_recognises_a_decoder_that_takes_one_token_at_a_time(cli, decoder):
    shown = cli("bench", decoder(MERGED.replace("batch, new", "batch, 1")), "--seconds", 0.001).out
    assert "32 tokens after each prompt" in shown
    assert "Decoded tokens/s" in shown


@pytest.mark.parametrize(
    ("text", "cause"),
    [(STATIC, "'present_0' does not fit 'past_0'"), (PLAIN.replace("batch, new", "batch, 4"), "4 tokens")],
    ids=["cache", "tokens"],
)
def test_bench_times_one_call_of_a_decoder_whose_sizes_allow_no_loop(cli, decoder, text, cause):
    assert "Median" in cli("bench", decoder(text), "--seconds", 0.01).out
    assert cause in cli("bench", decoder(text), "--prompt", 8, *BRIEFLY, status=1).err


@pytest.mark.parametrize("runtime", ["sardonyx", "onnxruntime"])
def test_the_logits_need_not_be_the_first_output(decoder, runtime):
    logits, present = "float[batch, new, 50] logits", "float[batch, total, 8] present_0"
    model = decoder(PLAIN.replace(f"{logits}, {present}", f"{present}, {logits}"))
    generator = Generator(runtime, model, Decoder.recognize(_native.summarize_model(model)), 1)
    generator.start()
    assert generator.generate(5, 1).logits.shape == (1, 50)


@pytest.mark.uninstrumented
def test_the_memory_counts_a_prompts_logits_once(cli, save):
    tables = {"words": random(1 << 15, 8), "head": random(8, 1 << 15), "one": np.int64([1])}
    model = save(GROUPED.replace("50", str(1 << 15)), **tables)
    (race,) = cli("bench", model, "--prompt", 512, "-t", 1, *BRIEFLY, "--json").json["races"]
    assert 64 < race["results"]["sardonyx"]["peak_bytes"] / 2**20 < 100


def test_bench_times_one_call_of_a_given_shape(cli, decoder):
    assert "Median" in cli("bench", decoder("plain"), "--shape", "past=5", "--seconds", 0.01).out


def test_a_prompt_that_is_too_long_leaves_the_others_measured(cli, decoder):
    outcome = cli("bench", decoder("plain"), "--prompt", "8,99", "-t", 1, *BRIEFLY, status=1)
    assert any(row.startswith("1 8 ") for row in outcome.rows)
    assert "failed at a prompt of 99" in outcome.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--prompt 0", "such as 128,1024"),
        ("--prompt 8 --callers 2", "leave out"),
        ("--prompt 8 --shape past=3", "leave them open"),
    ],
)
def test_bench_refuses_bad_options(cli, decoder, options, cause):
    assert cause in cli("bench", decoder("plain"), *options.split(), status=1).err
