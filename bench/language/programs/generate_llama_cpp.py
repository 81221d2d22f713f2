"""Greedy generation through llama.cpp's C interface, with the settings that its own tools default to."""

from collections.abc import Callable
from typing import Any

import llama_cpp as llama
import numpy as np

from language.programs.serving import serve, time_generation


def load(file: str, threads: int) -> Callable[..., dict[str, Any]]:
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(file.encode(), llama.llama_model_default_params())
    settings = llama.llama_context_default_params()
    settings.n_ctx = 0  # The model's own.
    settings.n_threads = settings.n_threads_batch = threads
    context = llama.llama_init_from_model(model, settings)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def generate(prompt: list[int], tokens: int) -> dict[str, Any]:
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        chosen: list[int] = []

        def extend(ids: list[int]) -> None:
            for first in range(0, len(ids), settings.n_batch):
                batch = ids[first : first + settings.n_batch]
                array = (llama.llama_token * len(batch))(*batch)
                if status := llama.llama_decode(context, llama.llama_batch_get_one(array, len(batch))):
                    raise RuntimeError(f"llama_decode failed with status {status}")
            logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (vocabulary,))
            chosen.append(int(logits.argmax()))

        return time_generation(lambda: extend(prompt), lambda: extend(chosen[-1:]), tokens) | {
            "chosen": chosen
        }

    return generate


if __name__ == "__main__":
    serve(llama.__version__, load)
