"""English text and its tokens."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.hub import HubFile
from zoo.workload import Feed

MINILM = "Xenova/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
MPNET = "sentence-transformers/all-mpnet-base-v2"
GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
WHISPER = "openai/whisper-tiny"

SENTENCES_BY_TOPIC = {
    "cooking": (
        "Knead the dough for ten minutes, then let it rise in a warm place.",
        "Salt the water before the pasta goes in.",
        "A sharp knife makes short work of onions, garlic and fresh herbs.",
        "Bake the bread in a hot oven until the crust is brown and the loaf sounds hollow.",
    ),
    "space": (
        "Jupiter is the largest planet that orbits the Sun.",
        "The telescope gathered light from a galaxy two million light years away.",
        "A comet grows a tail as it nears the Sun.",
        "When a heavy star runs out of fuel, its core collapses and its light outshines a galaxy.",
    ),
    "sport": (
        "The striker scored twice in the second half of the match.",
        "She ran the marathon in under three hours.",
        "Rain stopped play, and the match resumed on Sunday with both teams level.",
        "The team trained all winter for a race that lasts six minutes.",
    ),
}
SENTENCES = tuple(sentence for sentences in SENTENCES_BY_TOPIC.values() for sentence in sentences)

PASSAGE = (
    "The lighthouse stood on a ledge of granite two miles from the mainland, and for most of the year the "
    "only way to reach it was by a small boat that left the harbour at dawn. Three keepers lived there in "
    "turn. They trimmed the wicks, wound the clockwork that turned the lens, and wrote down the wind, the "
    "weather and every ship that passed. In summer the work was light, and they fished from the rocks or "
    "grew potatoes in barrels of soil carried out from the village. In winter the sea broke over the "
    "gallery, the tower shook, and weeks could go by without letters or fresh bread. The lens had been made "
    "in Paris from more than a thousand prisms of polished glass. It weighed three tons, yet it floated so "
    "freely on a bath of mercury that a child could push it round with one finger. Sailors knew the light "
    "by its rhythm: two white flashes, then fifteen seconds of darkness. When fog hid the beam, an engine "
    "drove a horn that could be heard on the farms far inland. Electricity came after the war, then radio, "
    "and at last a computer that needed no keeper at all. On their final morning the three men polished the "
    "brass, lowered the flag and locked the door behind them. Today the island belongs to seals and "
    "seabirds, and to the scientists who come each spring to count them. The old logbooks are kept in the "
    "town library, where historians read them to learn how the storms have changed over a hundred years."
)


@cache
def tokenizer(repository: str) -> Any:
    # Imported late: the export environment loads this module, and has an older tokenizers.
    from tokenizers import Tokenizer

    description = Tokenizer.from_file(HubFile(repository, "tokenizer.json").path())
    # Some files pad or cut every text to one length, which would hide changes of shape.
    description.padding = None
    description.truncation = None
    return description.compile()


def passage_tokens(repository: str, length: int) -> NDArray[np.int64]:
    """The first `length` tokens of the passage as a batch of one; the passage repeats if it must."""
    ids = tokenizer(repository).encode(PASSAGE, add_special_tokens=False).ids
    return np.resize(np.array(ids, np.int64), (1, length))


def sentence_batch(repository: str, sentences: Sequence[str]) -> Feed:
    """`input_ids` and `attention_mask`, padded with zeros to the longest sentence."""
    rows = [tokenizer(repository).encode(sentence).ids for sentence in sentences]
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
        mask[index, : len(row)] = 1
    return {"input_ids": ids, "attention_mask": mask}


def bert_sentences(repository: str, sentences: Sequence[str]) -> Feed:
    batch = sentence_batch(repository, sentences)
    return {**batch, "token_type_ids": np.zeros_like(batch["input_ids"])}


def bert_passage(repository: str, length: int) -> Feed:
    """Exactly `length` tokens, [CLS] and [SEP] among them, with no padding."""
    first, last = tokenizer(repository).encode("").ids
    ids = np.array([[first, *passage_tokens(repository, length - 2)[0], last]], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def without_types(feed: Feed) -> Feed:
    return {name: value for name, value in feed.items() if name != "token_type_ids"}


def ragged_passages(repository: str, lengths: Sequence[int], padded_to: int = 0) -> Feed:
    """A row of the passage for each length, padded with zeros to the longest or to `padded_to`."""
    width = max(*lengths, padded_to)
    rows = [bert_passage(repository, length) for length in lengths]
    return {
        name: np.vstack([np.pad(row[name], ((0, 0), (0, width - row[name].size))) for row in rows])
        for name in rows[0]
    }


def question_and_answers(repository: str, question: str, answers: Sequence[str]) -> Feed:
    """What a reranker is given: the question beside each answer, whose tokens are of the second type."""
    feed = sentence_batch(repository, [f"{question} [SEP] {answer}" for answer in answers])
    in_answer = np.arange(feed["input_ids"].shape[1]) >= len(tokenizer(repository).encode(question).ids)
    return {**feed, "token_type_ids": feed["attention_mask"] * in_answer}


def translation(sources: Sequence[str], started: str) -> Feed:
    """T5 part of the way through translating each of `sources` into German."""
    prompts = [f"translate English to German: {source}" for source in sources]
    decoded = [0, *tokenizer(T5).encode(started, add_special_tokens=False).ids]
    return {**sentence_batch(T5, prompts), "decoder_input_ids": np.array([decoded] * len(sources), np.int64)}


def string_column(sentences: Sequence[str]) -> Feed:
    return {"text": np.array(sentences, object)[:, None]}
