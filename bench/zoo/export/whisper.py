"""Whisper-tiny, split as Optimum splits it: an encoder, and a decoder that branches on having a cache."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers

from zoo.export.merging import merge_branches
from zoo.export.pytorch import BATCH, TOKENS, Axes, Call, causal_mask, export_traced
from zoo.inputs.text import WHISPER
from zoo.workload import Feed

LAYERS, HEADS, HEAD_SIZE, FRAMES = 4, 6, 64, 1500
SLOTS = [
    f"{layer}.{side}.{part}"
    for layer in range(LAYERS)
    for side in ("decoder", "encoder")
    for part in ("key", "value")
]


def whisper_tiny_encoder(path: Path) -> None:
    encoder = transformers.WhisperModel.from_pretrained(WHISPER).encoder
    call = Call(encoder, lambda features: encoder(features).last_hidden_state)
    example = {"input_features": np.zeros((1, 80, 2 * FRAMES), np.float32)}
    export_traced(call, path, example, {"input_features": BATCH}, {"last_hidden_state": BATCH})


def whisper_tiny_decoder(path: Path) -> None:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER, attn_implementation="eager")
    first = _decoder_step(model, path.with_name("first.onnx"), with_past=False)
    later = _decoder_step(model, path.with_name("later.onnx"), with_past=True)
    # Cross-attention's keys and values never change, so later steps return empty tensors in their place.
    placeholder = np.zeros((0, HEADS, 1, HEAD_SIZE), np.float32)
    onnx.save(merge_branches("use_cache_branch", later, first, placeholder), path)


def _decoder_step(model: Any, path: Path, *, with_past: bool) -> onnx.ModelProto:
    returned = [slot for slot in SLOTS if "decoder" in slot or not with_past]

    def step(ids: Any, encoded: Any, *past: Any) -> tuple[Any, ...]:
        layers = [past[start : start + 4] for start in range(0, len(past), 4)]
        cache = transformers.EncoderDecoderCache.from_legacy_cache(layers or None)
        total = ids.shape[1] + (past[0].shape[2] if past else 0)
        mask = causal_mask(ids.shape[1], torch.ones(ids.shape[0], total))
        hidden = model.model.decoder(ids, mask, encoded, past_key_values=cache).last_hidden_state
        present = dict(zip(SLOTS, (tensor for layer in cache for tensor in layer), strict=True))
        return model.proj_out(hidden), *(present[slot] for slot in returned)

    def axes(slot: str, length: str) -> Axes:
        return {0: "batch", 2: length if "decoder" in slot else "frames"}

    inputs = {"input_ids": TOKENS, "encoder_hidden_states": BATCH}
    example: Feed = {
        "input_ids": np.ones((2, 3), np.int64),
        "encoder_hidden_states": np.zeros((2, FRAMES, HEADS * HEAD_SIZE), np.float32),
    }
    for slot in SLOTS if with_past else []:
        length = 5 if "decoder" in slot else FRAMES
        inputs[f"past_key_values.{slot}"] = axes(slot, "past")
        example[f"past_key_values.{slot}"] = np.zeros((2, HEADS, length, HEAD_SIZE), np.float32)
    outputs = {"logits": TOKENS, **{f"present.{slot}": axes(slot, "total") for slot in returned}}
    export_traced(Call(model, step), path, example, inputs, outputs)
    return onnx.load(path)
