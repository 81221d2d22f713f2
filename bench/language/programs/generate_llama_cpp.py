"""Greedy generation through llama.cpp's C interface, with the settings that its own tools default to."""

from collections.abc import Callable
from typing import Any

import llama_cpp as llama
import numpy as np

from language.programs.serving import serve, time_generation


class Context:
    def __init__(self, file: str, threads: int, **changes: int) -> None:
        llama.llama_backend_init()
        model = llama.llama_model_load_from_file(file.encode(), llama.llama_model_default_params())
        settings = llama.llama_context_default_params()
        # A context of 0 is as long as the model's own.
        for name, value in ({"n_ctx": 0, "n_threads": threads, "n_threads_batch": threads} | changes).items():
            setattr(settings, name, value)
        self.handle = llama.llama_init_from_model(model, settings)
        self.memory = llama.llama_get_memory(self.handle)
        self._most_tokens = settings.n_batch
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self._chosen = 0

    def read(self, ids: list[int]) -> None:
        """Also chooses the next token."""
        for first in range(0, len(ids), self._most_tokens):
            batch = ids[first : first + self._most_tokens]
            array = (llama.llama_token * len(batch))(*batch)
            if status := llama.llama_decode(self.handle, llama.llama_batch_get_one(array, len(batch))):
                raise RuntimeError(f"llama_decode failed with status {status}")
        logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(self.handle, -1), (self._vocabulary,))
        self._chosen = int(logits.argmax())

    def decode(self) -> None:
        self.read([self._chosen])


def load(file: str, threads: int) -> Callable[..., dict[str, Any]]:
    context = Context(file, threads)

    def generate(prompt: list[int], tokens: int) -> dict[str, Any]:
        llama.llama_memory_clear(context.memory, False)
        return time_generation(lambda: context.read(prompt), context.decode, tokens)

    return generate


if __name__ == "__main__":
    serve(load)
