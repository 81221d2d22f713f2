import numpy as np
import pytest

from zoo.inputs import text

HEAVY = ["minilm-int8", "minilm-fp16", "minilm-int4", "minilm-optimized", "minilm-dynamo", "bert-base"]


@pytest.mark.parametrize(
    "name", ["minilm-128", *(pytest.param(name, marks=pytest.mark.heavy) for name in HEAVY)]
)
def test_changing_lengths_and_padded_batches(load, name):
    model = load(name)
    # MiniLM shares BERT's vocabulary.
    for length in (7, 129, 3, 300):
        model.check(text.bert_passage(text.MINILM, length))
    for sentences in (text.SENTENCES, text.SENTENCES[:1], text.SENTENCES[3:6]):
        model.check(text.bert_sentences(text.MINILM, sentences))


def test_minilm_finds_the_sentence_that_answers_a_question(load):
    feed = text.bert_sentences(
        text.MINILM, ["Which world is the biggest in our solar system?", *text.SENTENCES]
    )
    tokens = load("minilm-128").check(feed)["last_hidden_state"]
    vectors = (tokens * feed["attention_mask"][..., None]).sum(axis=1)
    query, *candidates = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert text.SENTENCES[np.argmax(candidates @ query)].startswith("Jupiter")


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["lstm-tagger", "gru-tagger"])
def test_recurrent_taggers(load, name):
    model = load(name)
    for batch, length in ((1, 1), (5, 33), (1, 200), (2, 8)):
        model.check({"input_ids": text.passage_tokens(text.BERT, batch * length).reshape(batch, length)})
