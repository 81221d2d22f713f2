"""llama.cpp without flash attention, which reads prompts more slowly, but decodes faster after long ones.

Only decoding counts, so the longest prompt is read once, on every core, and its cache kept beside the model.
"""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_cpp as llama

from language.programs.generate_llama_cpp import Context
from language.programs.serving import serve, time_generation


def load(file: str, threads: int) -> Callable[..., dict[str, Any]]:
    context = Context(
        file,
        threads,
        flash_attn_type=llama.LLAMA_FLASH_ATTN_TYPE_DISABLED,
        n_threads_batch=len(os.sched_getaffinity(0)),
    )
    saved = Path(f"{file}.{llama.__version__}.cache")

    def restore(prompt: list[int]) -> None:
        llama.llama_memory_clear(context.memory, False)
        if saved.exists():
            size = saved.stat().st_size
            state = (ctypes.c_uint8 * size).from_buffer_copy(saved.read_bytes())
            llama.llama_state_seq_set_data(context.handle, state, size, 0)
        if missing := prompt[llama.llama_memory_seq_pos_max(context.memory, 0) + 1 :]:
            context.read(missing)
            state = (ctypes.c_uint8 * llama.llama_state_seq_get_size(context.handle, 0))()
            llama.llama_state_seq_get_data(context.handle, state, len(state), 0)
            (draft := saved.with_suffix(".partial")).write_bytes(state)
            draft.replace(saved)
        llama.llama_memory_seq_rm(context.memory, 0, len(prompt), -1)

    return lambda prompt, tokens: time_generation(lambda: restore(prompt), context.decode, tokens)


if __name__ == "__main__":
    serve(load)
