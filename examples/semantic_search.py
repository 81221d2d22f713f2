"""Semantic search with all-MiniLM-L6-v2: ranks a few sentences by how near they are in meaning to a query.

python examples/semantic_search.py "how do I keep my plants alive?"
"""

import argparse
import statistics
import timeit

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tokenizers import Tokenizer

import sardonyx as ort

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

SENTENCES = [
    "Knead the dough and let it rise before baking.",
    "Jupiter is the largest planet in the solar system.",
    "Water the ferns twice a week and keep them out of direct sun.",
    "The night train to Vienna leaves from platform four.",
    "A profiler shows where a program spends its time.",
    "Caching results avoids computing them twice.",
    "She ran the marathon in under three hours.",
    "The central bank raised interest rates again.",
]


class Embedder:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        tokenizer.padding = None  # One sentence at a time needs none.
        self.tokenizer = tokenizer.compile()
        self.session = ort.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    def embed(self, sentence: str) -> NDArray[np.float32]:
        """The mean of the tokens' vectors, scaled to unit length so that dot products are cosines."""
        ids = np.array([self.tokenizer.encode(sentence).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (tokens,) = self.session.run(["last_hidden_state"], feed)
        mean = np.mean(tokens[0], axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Rank a few sentences by their nearness to a query.")
    parser.add_argument("query", nargs="?", default="Why is my code so slow?")
    query = parser.parse_args().query

    embedder = Embedder()
    index = np.stack([embedder.embed(sentence) for sentence in SENTENCES])
    scores = index @ embedder.embed(query)
    seconds = statistics.median(timeit.repeat(lambda: embedder.embed(query), number=1, repeat=50))

    ranking = Table("Similarity", "Sentence", title=Text(query, "bold"))
    for position in np.argsort(-scores):
        ranking.add_row(f"{scores[position]:10.3f}", SENTENCES[position])
    console = Console(highlight=False)
    console.print(ranking)
    console.print(f"Embedding the query takes [bold]{seconds * 1000:.2f} ms[/] (median of 50 runs).")


if __name__ == "__main__":
    main()
