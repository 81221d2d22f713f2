import numpy as np
import pytest

from zoo.inputs import decoding, text

pytestmark = pytest.mark.heavy

DECODERS = pytest.mark.parametrize(
    ("name", "repository"), [("gpt2", text.GPT2), ("smollm2-int4", text.SMOLLM2)]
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


def test_t5_translates_token_by_token(load):
    model = load("t5-small")
    feed = text.translation(["The house is small.", "I drink a cup of coffee every morning."], started="")

    def append(feed, _outputs, tokens):
        return {**feed, "decoder_input_ids": np.hstack([feed["decoder_input_ids"], tokens])}

    house, _ = model.decode(feed, append, steps=5)
    assert text.tokenizer(text.T5).decode(house) == "Das Haus ist klein."
