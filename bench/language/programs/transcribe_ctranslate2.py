"""Whisper through CTranslate2 in float32, greedy as in optimum."""

import time
from collections.abc import Callable
from typing import Any

import ctranslate2
import numpy as np

from language.programs.serving import serve

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def load(folder: str, threads: int) -> Callable[..., dict[str, Any]]:
    model = ctranslate2.models.Whisper(folder, compute_type="float32", intra_threads=threads)

    def transcribe(features: str) -> dict[str, Any]:
        spectrogram = np.ascontiguousarray(np.load(features))
        began = time.perf_counter()
        (result,) = model.generate(ctranslate2.StorageView.from_array(spectrogram), [PROMPT], beam_size=1)
        return {"seconds": time.perf_counter() - began, "chosen": result.sequences_ids[0]}

    return transcribe


if __name__ == "__main__":
    serve(load)
