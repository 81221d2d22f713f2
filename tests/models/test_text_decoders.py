import numpy as np
import pytest

import sardonyx
from language.perplexity import perplexity
from zoo.inputs import decoding, text

pytestmark = pytest.mark.heavy

DECODERS = pytest.mark.parametrize(
    ("name", "repository"), [("gpt2", text.GPT2), ("smollm2-traced", text.SMOLLM2)]
)


@DECODERS
def test_decoding_with_a_growing_cache(load, name, repository):
    model, tokenizer = load(name), text.tokenizer(repository)
    ids = np.array([tokenizer.encode("Monday, Tuesday, Wednesday,").ids], np.int64)
    (tokens,) = model.decode(decoding.prompt_feed(model.reference, ids), decoding.next_feed, steps=12)
    assert tokenizer.decode(tokens).startswith(" Thursday, Friday")


@DECODERS
def test_decoding_a_left_padded_batch(load, name, repository):
    model = load(name)
    ids = text.passage_tokens(repository, 3 * 37).reshape(3, 37)
    mask = (np.arange(37) >= np.array([[0], [5], [20]])).astype(np.int64)
    model.decode(decoding.prompt_feed(model.reference, ids, mask), decoding.next_feed, steps=4)


@DECODERS
def test_every_cache_grows_in_place(load, name, repository):
    model, options = load(name), sardonyx.SessionOptions()
    options.add_session_config_entry("session.grow_caches_in_place", "1")
    growing = sardonyx.InferenceSession(model.workload.model(), options)
    feed = decoding.prompt_feed(growing, text.passage_tokens(repository, 14).reshape(2, 7))
    for step in range(3):
        outputs = decoding.run_by_name(growing, feed)
        for output, expected in decoding.run_by_name(model.session, feed).items():
            np.testing.assert_array_equal(outputs[output], expected)
            if step > 0 and output != "logits":
                assert np.may_share_memory(
                    outputs[output], feed[output.replace("present", "past_key_values")]
                )
        feed = decoding.next_feed(feed, outputs, outputs["logits"][:, -1:].argmax(axis=-1))


def test_the_builders_4_bit_model_is_as_perplexed_as_on_onnxruntime():
    expected = perplexity("onnxruntime")
    assert expected < 30
    assert perplexity("sardonyx") == pytest.approx(expected, rel=0.01)


def test_t5_translates_token_by_token(load):
    model = load("t5-small")
    feed = text.translation(["The house is small.", "I drink a cup of coffee every morning."], started="")

    def append(feed, _outputs, tokens):
        return {**feed, "decoder_input_ids": np.hstack([feed["decoder_input_ids"], tokens])}

    house, _ = model.decode(feed, append, steps=5)
    assert text.tokenizer(text.T5).decode(house) == "Das Haus ist klein."
