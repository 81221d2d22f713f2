"""Encoders of sound."""

from pathlib import Path

import numpy as np
import torch
import transformers

from zoo.export.pytorch import BATCH, Axes, Call, export_traced


def wav2vec2(path: Path) -> None:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    call = Call(model, lambda samples: model(samples).logits)
    length: Axes = {0: "batch", 1: "samples"}
    example = {"input_values": np.zeros((2, 16_000), np.float32)}
    export_traced(call, path, example, {"input_values": length}, {"logits": {0: "batch", 1: "frames"}})


def clap_audio(path: Path) -> None:
    """The audio half of CLAP, at the size of LAION's unfused HTS-AT."""
    torch.manual_seed(0)
    model = transformers.ClapAudioModelWithProjection(transformers.ClapAudioConfig())
    call = Call(model, lambda features: model(features).audio_embeds)
    example = {"input_features": np.zeros((2, 1, 1001, 64), np.float32)}
    export_traced(call, path, example, {"input_features": BATCH}, {"audio_embeds": BATCH})
