"""Whisper through optimum, from the spectrogram to the last token."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq

from language.programs.serving import serve


def load(folder: str, threads: int) -> Callable[..., dict[str, Any]]:
    # It only picks tokens, and its workers would spin beside the runtime's.
    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, session_options=options)

    def transcribe(features: str) -> dict[str, Any]:
        spectrogram = torch.from_numpy(np.load(features))
        began = time.perf_counter()
        (tokens,) = model.generate(spectrogram, language="en", task="transcribe")
        return {"seconds": time.perf_counter() - began, "chosen": tokens.tolist()}

    return transcribe


if __name__ == "__main__":
    serve(load)
