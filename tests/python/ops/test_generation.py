"""BeamSearch, WhisperBeamSearch, GreedySearch and Sampling, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import sardonyx
from support import assert_same, check, peer, random, session
from text_models import (
    END,
    PAD,
    START,
    VOCABULARY,
    WIDTH,
    encoder_and_decoder,
    feed_of,
    gpt_decoder,
    search_model,
)

PROMPTS = np.array([[5, 9, 4, 7], [PAD, PAD, 11, 3], [PAD, 8, 8, 20]])
SPEECH = random(3, WIDTH, 6)
ALLOWED = np.arange(VOCABULARY) % 4 != 3
FIRST_ALLOWED = random(3, VOCABULARY) > 0
BATCHED = ("input_ids", "prefix_vocab_mask", "attention_mask", "decoder_input_ids", "presence_mask")
SCORED = ("sequences", "sequences_scores")
BEAMS = {"max_length": 14, "num_beams": 4, "num_return_sequences": 2}
# ONNX Runtime needs these, though its schema has them optional.
BEAMS |= {"min_length": 0, "length_penalty": 1.0, "repetition_penalty": 1.0}
WHISPER_TOKENS = {
    "translate_token_id": 3,
    "transcribe_token_id": 4,
    "start_of_lm_token_id": 5,
    "no_timestamps_token_id": 6,
    "beginning_timestamp_token_id": 16,
}
#: Inputs and attributes that all the searches have.
RULES = [
    ({}, {}),
    ({"min_length": 11}, {}),
    ({"repetition_penalty": 1.7}, {}),
    ({}, {"no_repeat_ngram_size": 1}),
    ({}, {"no_repeat_ngram_size": 2}),
    ({"vocab_mask": ALLOWED}, {}),
    ({"prefix_vocab_mask": FIRST_ALLOWED}, {}),
]


def gpt():
    return {"decoder": gpt_decoder()}


def t5(**form):
    return {"model_type": 1, "decoder_start_token_id": START, **encoder_and_decoder(**form)}


def whisper(**form):
    return {"decoder_start_token_id": START, **WHISPER_TOKENS, **encoder_and_decoder(whisper=True, **form)}


def one_by_one(model, feed):
    """In a batch, ONNX Runtime judges whether an entry is done by the scores of its neighbours."""
    alone = [
        peer(model, {name: x[i : i + 1] if name in BATCHED else x for name, x in feed.items()})
        for i in range(len(feed["input_ids"]))
    ]
    return [np.concatenate(parts) for parts in zip(*alone, strict=True)]


def check_search(op, inputs, outputs=SCORED, expected=one_by_one, **attributes):
    feed = feed_of(**inputs)
    check(search_model(op, feed, outputs, **attributes), feed, expected=expected)


def run_search(op, inputs, outputs=("sequences",), **attributes):
    feed = feed_of(**inputs)
    return session(search_model(op, feed, outputs, **attributes)).run(None, feed)


@pytest.mark.parametrize(("inputs", "attributes"), RULES)
@pytest.mark.parametrize("model", [gpt, t5])
def test_beam_search(model, inputs, attributes):
    check_search("BeamSearch", {"input_ids": PROMPTS, **BEAMS, **inputs}, **model(), **attributes)


@pytest.mark.parametrize("early_stopping", [0, 1])
@pytest.mark.parametrize("length_penalty", [-0.5, 0.0, 1.0, 2.0])
@pytest.mark.parametrize("width", [1, 2, 7])
def test_beams_end(early_stopping, length_penalty, width):
    inputs = {
        "max_length": 30,
        "num_beams": width,
        "num_return_sequences": width,
        "length_penalty": length_penalty,
    }
    check_search(
        "BeamSearch", {"input_ids": PROMPTS, **BEAMS, **inputs}, early_stopping=early_stopping, **gpt()
    )


def test_some_sequences_end_early_and_some_do_not():
    (sequences,) = run_search("BeamSearch", {"input_ids": PROMPTS, **BEAMS, "max_length": 8}, **gpt())
    assert 0 < np.count_nonzero(sequences[..., -1] == PAD) < sequences[..., -1].size


@pytest.mark.parametrize("model", [gpt, t5])
def test_a_given_mask(model):
    inputs = {
        "input_ids": PROMPTS + 3,
        **BEAMS,
        "attention_mask": [[1, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1]],
    }
    check_search("BeamSearch", inputs, **model())


def test_t5_may_end_with_its_padding():
    check_search("BeamSearch", {"input_ids": PROMPTS[:, ::-1], **BEAMS}, **t5())


def test_the_scores_of_each_step():
    inputs = {"input_ids": PROMPTS, **BEAMS, "max_length": 8, "min_length": 8}
    feed = feed_of(**inputs)
    model = search_model("BeamSearch", feed, (*SCORED, "scores"), **gpt())
    actual, expected = (
        np.maximum(run[2], -100) for run in (session(model).run(None, feed), peer(model, feed))
    )
    assert_same(actual, expected, 1e-6)


def test_a_decoder_for_prompts():
    opening = gpt_decoder()
    opening.node[-1].op_type = "Sub"
    check_search("BeamSearch", {"input_ids": PROMPTS, **BEAMS}, init_decoder=opening, **gpt())


def test_an_encoder_that_gives_caches_alone():
    check_search("BeamSearch", {"input_ids": PROMPTS, **BEAMS}, **t5(cross_only=True))


def test_a_decoder_that_takes_the_whole_sequence():
    attributes = t5()
    attributes["decoder"].input[0].type.tensor_type.shape.dim[1].dim_param = "s"
    check_search("BeamSearch", {"input_ids": PROMPTS, **BEAMS}, **attributes)


def test_t5_starts_with_the_given_tokens():
    """ONNX Runtime passes over them, and starts with decoder_start_token_id."""
    inputs = {"input_ids": PROMPTS, **BEAMS}
    feed = feed_of(**inputs)
    expected = one_by_one(
        search_model("BeamSearch", feed, SCORED, **t5() | {"decoder_start_token_id": 9}), feed
    )
    check_search("BeamSearch", {**inputs, "decoder_input_ids": [[9]] * 3}, expected=expected, **t5())


@pytest.mark.parametrize("has_opening", [False, True])
def test_gpt_in_caches_of_fixed_capacity(has_opening):
    inputs = {"input_ids": PROMPTS, **BEAMS}
    feed = feed_of(**inputs)
    expected = one_by_one(search_model("BeamSearch", feed, SCORED, **gpt()), feed)
    decoder = gpt_decoder(fixed_caches=True)
    opening = decoder if has_opening else None
    check_search("BeamSearch", inputs, expected=expected, decoder=decoder, init_decoder=opening)


def test_logits_may_be_padded():
    inputs = {"input_ids": PROMPTS % 20, "max_length": 12, "vocab_mask": np.arange(VOCABULARY) < 20}
    expected = run_search("GreedySearch", inputs, **gpt())
    assert_same(run_search("GreedySearch", {**inputs, "vocab_mask": None}, vocab_size=20, **gpt()), expected)


@pytest.mark.parametrize(
    "inputs",
    [
        {},
        {"decoder_input_ids": PROMPTS[:, 1:] % 7 + 1},
        {"temperature": 0.6},
        {"logits_processor": 1, "max_length": 30, "min_length": 20},
        {"logits_processor": 1, "decoder_input_ids": [[START, 16]] * 3, "vocab_mask": ALLOWED},
    ],
)
def test_whisper(inputs):
    check_search("WhisperBeamSearch", {"input_ids": SPEECH, **BEAMS, **inputs}, **whisper())


def test_whisper_in_the_plain_operator():
    attributes = {"decoder_start_token_id": START, "model_type": 2, **encoder_and_decoder(whisper=True)}
    check_search("BeamSearch", {"input_ids": SPEECH, **BEAMS}, **attributes)


@pytest.mark.parametrize("width", [1, 4])
def test_caches_of_fixed_capacity_change_nothing(width):
    inputs = {"input_ids": SPEECH, **BEAMS, "num_beams": width, "num_return_sequences": 1}
    inputs["decoder_input_ids"] = PROMPTS[:, 1:] + 1
    expected = one_by_one(
        search_model("WhisperBeamSearch", feed_of(**inputs), SCORED, **whisper()), feed_of(**inputs)
    )
    check_search("WhisperBeamSearch", inputs, expected=expected, **whisper(fixed_caches=True))


def test_forced_tokens_and_the_chance_of_silence():
    inputs = {"input_ids": SPEECH, **BEAMS}
    outputs = ("sequences", "", "scores", "", "silence")
    _, scores, silence = run_search("WhisperBeamSearch", inputs, outputs, no_speech_token_id=7, **whisper())
    assert_same(silence, np.exp(scores[0, :, 0, 7]))

    forced = [[9, 8, 7], [10, -1, 7], [-1, 8, 7]]
    (sequences,) = run_search("WhisperBeamSearch", {**inputs, "extra_decoding_ids": forced}, **whisper())
    assert sequences[0, 0, :4].tolist() == [START, 9, 8, 7]
    assert sequences[1, 0, 1] == 10
    assert_same(sequences[2], run_search("WhisperBeamSearch", inputs, **whisper())[0][2])


def padded_after_the_end(model, feed):
    """Once all have ended, ONNX Runtime leaves the rest unwritten."""
    (sequences,) = peer(model, feed)
    generated = sequences[:, feed["input_ids"].shape[1] :]
    generated[:, np.logical_or.accumulate((generated == PAD).all(axis=0))] = PAD
    return [sequences]


def check_single(op, inputs, **attributes):
    inputs = {"input_ids": PROMPTS, "max_length": 16, "vocab_mask": np.arange(VOCABULARY) != PAD, **inputs}
    inputs["vocab_mask"] = inputs["vocab_mask"] & (np.arange(VOCABULARY) != PAD)
    check_search(op, inputs, ("sequences",), padded_after_the_end, **gpt(), **attributes)


@pytest.mark.parametrize(("inputs", "attributes"), RULES)
def test_greedy_search(inputs, attributes):
    check_single("GreedySearch", inputs, **attributes)


@pytest.mark.parametrize("seed", [None, 1, 77])
@pytest.mark.parametrize(
    "attributes",
    [
        {"top_p": 0.9},
        {"top_p": 0.5, "custom": 1},
        {"top_p": 0.1, "min_tokens_to_keep": 4},
        {"top_p": 1.0, "temperature": 2.0},
        {"top_p": 0.3, "filter_value": -1.0},
    ],
)
def test_a_seed_draws_the_peers_tokens(seed, attributes):
    check_single("Sampling", {"seed": seed, "min_length": 9}, **attributes)


def test_presence_is_penalized():
    inputs = {"input_ids": PROMPTS, "max_length": 12}
    expected = run_search("GreedySearch", {**inputs, "vocab_mask": ALLOWED}, **gpt())
    inputs["presence_mask"] = np.tile(~ALLOWED, (3, 1))
    outputs = ("sequences", "scores")
    sequences, scores = run_search("Sampling", inputs, outputs, presence_penalty=99.0, top_p=1e-6, **gpt())
    assert_same([sequences], expected)
    assert (scores > -1e19).sum(axis=1).tolist() == [1, 1, 1]


def test_one_session_serves_any_search():
    feeds = [
        feed_of(input_ids=PROMPTS[:batch, -length:], **BEAMS | {"max_length": 9 + batch, "num_beams": width})
        for batch, length, width in [(3, 4, 2), (1, 1, 5), (2, 2, 3)]
    ]
    check(search_model("BeamSearch", feeds[0], SCORED, **gpt()), *feeds, expected=one_by_one)


def test_captured_inputs_are_not_taken_for_options():
    feed = feed_of(input_ids=PROMPTS, max_length=9)
    model = search_model("GreedySearch", feed, **gpt())
    expected = session(model).run(None, feed)
    model.graph.input.add(name="liking").type.tensor_type.elem_type = TensorProto.FLOAT
    assert_same(session(model).run(None, feed), expected)


@pytest.mark.parametrize(
    ("message", "inputs"),
    [
        ("max_length must be from 5", {"max_length": 4}),
        ("max_length must be one value", {"max_length": [9, 9]}),
        ("num_beams must be from 1 to 128", {"num_beams": 0}),
        ("num_return_sequences must be from 1 to 4", {"num_return_sequences": 5}),
        ("repetition_penalty must be positive", {"repetition_penalty": 0.0}),
        ("length_penalty must be finite", {"length_penalty": np.nan}),
        (r"vocab_mask must be int32\[24\]", {"vocab_mask": ALLOWED[1:]}),
        ("prefix_vocab_mask must be", {"prefix_vocab_mask": FIRST_ALLOWED[1:]}),
        ("attention_mask must be", {"attention_mask": PROMPTS[:, 1:]}),
        ("input_ids must be", {"input_ids": PROMPTS[0]}),
        ("input_ids must be", {"input_ids": PROMPTS * 1.0}),
        ("input_ids is empty", {"input_ids": PROMPTS[:, :0]}),
        ("Gather", {"input_ids": PROMPTS + VOCABULARY}),
    ],
)
def test_bad_inputs(message, inputs):
    with pytest.raises(sardonyx.Error, match=message):
        run_search("BeamSearch", {"input_ids": PROMPTS, **BEAMS, **inputs}, **gpt())


def edited(edit, model=gpt, name="decoder"):
    attributes = model()
    edit(attributes[name])
    return attributes


def with_output_from(source):
    def edit(graph):
        graph.output[1].name = source

    return edit


@pytest.mark.parametrize(
    ("message", "attributes"),
    [
        ("needs a decoder|'decoder' is required", {}),
        ("needs an encoder", {**t5(), "encoder": None}),
        ("another model_type", {**t5(), "model_type": 0}),
        ("model_type must be", {**gpt(), "model_type": 3}),
        ("decoder_start_token_id", {**t5(), "decoder_start_token_id": -1}),
        ("vocabulary of 25", {**gpt(), "vocab_size": 25}),
        ("the logits and 2 caches", edited(lambda graph: graph.output.pop())),
        ("its hidden states and 8 caches", edited(lambda graph: graph.output.pop(), t5, "encoder")),
        ("must declare", edited(lambda graph: graph.input[3].type.tensor_type.shape.dim[2].Clear())),
        ("must hold int32", edited(lambda graph: graph.input[0].type.Clear())),
        ("must give caches", edited(with_output_from("x0"))),
    ],
)
def test_bad_models(message, attributes):
    with pytest.raises(sardonyx.Error, match=message):
        run_search("BeamSearch", {"input_ids": PROMPTS, **BEAMS}, **attributes)


def test_cross_attention_is_refused_as_by_the_peer():
    with pytest.raises(sardonyx.Error, match="cross_qk is not supported"):
        run_search("WhisperBeamSearch", {"input_ids": SPEECH, **BEAMS}, ("s", "", "", "qk"), **whisper())


def test_the_end_token_is_never_returned():
    (sequences,) = run_search("GreedySearch", {"input_ids": PROMPTS, "max_length": 40}, **gpt())
    assert END not in sequences
    assert PAD in sequences[:, -1]


def test_scores_have_the_type_of_the_penalty():
    feed = feed_of(input_ids=PROMPTS, **BEAMS)
    sequences, scores = run_search("BeamSearch", feed, SCORED, **gpt())
    feed["length_penalty"] = feed["length_penalty"].astype(np.float16)
    check(
        search_model("BeamSearch", feed, SCORED, **gpt()),
        feed,
        expected=[sequences, scores.astype(np.float16)],
    )


def test_a_search_meets_its_deadline():
    feed = feed_of(input_ids=SPEECH, **BEAMS | {"max_length": 10**5, "min_length": 10**5})
    options = sardonyx.RunOptions()
    options.timeout = 0.05
    loaded = session(search_model("WhisperBeamSearch", feed, **whisper(fixed_caches=True)))
    with pytest.raises(sardonyx.Error, match=r"time|deadline"):
        loaded.run(None, feed, options)
    feed |= feed_of(**BEAMS)
    assert_same(loaded.run(None, feed), run_search("WhisperBeamSearch", feed, **whisper()))


def test_a_saved_search_runs_in_both_runtimes(tmp_path):
    feed = feed_of(input_ids=PROMPTS, **BEAMS)
    options = sardonyx.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    model = search_model("BeamSearch", feed, SCORED, **t5())
    expected = sardonyx.InferenceSession(model.SerializeToString(), options).run(None, feed)
    saved = onnx.load(options.optimized_model_filepath)
    assert_same(session(saved).run(None, feed), expected)
    assert_same(one_by_one(saved, feed), expected)
