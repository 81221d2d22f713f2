"""Inputs for decoders that take `past_key_values.*` and return `present.*`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.cache import cached
from zoo.inputs import speech, text
from zoo.workload import Feed, Source

WHISPER_PROMPT = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"


def run_by_name(session: Any, feed: Feed) -> Feed:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def prompt_feed(session: Any, ids: NDArray[np.int64], mask: NDArray[np.int64] | None = None) -> Feed:
    """A language model's first call. Prompts shorter than the rest are padded on the left."""
    mask = np.ones_like(ids) if mask is None else mask
    positions = np.maximum(mask.cumsum(axis=1) - 1, 0)
    feed = {
        "input_ids": ids,
        "attention_mask": mask,
        "position_ids": positions,
        **_no_past(session, len(ids)),
    }
    return {each.name: feed[each.name] for each in session.get_inputs()}


def next_feed(feed: Feed, outputs: Feed, tokens: NDArray[np.int64]) -> Feed:
    """The call after `feed`, given its `outputs` and a column of chosen `tokens`."""
    return {
        "input_ids": tokens,
        "attention_mask": np.pad(feed["attention_mask"], ((0, 0), (0, 1)), constant_values=1),
        **({"position_ids": feed["position_ids"][:, -1:] + 1} if "position_ids" in feed else {}),
        **_past(outputs),
    }


def whisper_prompt_feed(session: Any, encoded: NDArray[np.float32]) -> Feed:
    ids = text.tokenizer(text.WHISPER).encode(WHISPER_PROMPT, add_special_tokens=False).ids
    return {
        "input_ids": np.array([ids] * len(encoded), np.int64),
        "encoder_hidden_states": encoded,
        "use_cache_branch": np.array([False]),
        **_no_past(session, len(encoded)),
    }


def whisper_next_feed(feed: Feed, outputs: Feed, tokens: NDArray[np.int64]) -> Feed:
    # Only the first call returns the cross-attention cache; later ones return empty tensors in its place.
    past = {name: tensor for name, tensor in _past(outputs).items() if tensor.size}
    return {**feed, **past, "input_ids": tokens, "use_cache_branch": np.array([True])}


def one_token_after(model: Source, repository: str, length: int) -> Feed:
    """The passage's next token, with the real cache of the `length` tokens before it."""

    def compute() -> Feed:
        session = _reference_session(model)
        ids = text.passage_tokens(repository, length + 1)
        feed = prompt_feed(session, ids[:, :-1].copy())
        return next_feed(feed, run_by_name(session, feed), ids[:, -1:])

    path = model.path()
    return _stored(f"{path.parent.name if path.stem == 'model' else path.stem}-after-{length}", compute)


def whisper_second_step(encoder: Source, decoder: Source) -> Feed:
    def compute() -> Feed:
        features = {"input_features": speech.whisper_features(speech.recording())}
        (encoded,) = _reference_session(encoder).run(None, features)
        session = _reference_session(decoder)
        feed = whisper_prompt_feed(session, encoded)
        outputs = run_by_name(session, feed)
        return whisper_next_feed(feed, outputs, outputs["logits"][:, -1:].argmax(axis=-1))

    return _stored(f"{decoder.path().stem}-second-step", compute)


def _no_past(session: Any, batch: int) -> Feed:
    feed = {}
    for past in session.get_inputs():
        if past.name.startswith("past_key_values."):
            _, heads, _, size = past.shape
            # onnxruntime-genai's builder leaves it open.
            if not isinstance(size, int):
                config = json.loads(Path(session._model_path).with_name("genai_config.json").read_text())
                size = config["model"]["decoder"]["head_size"]
            feed[past.name] = np.zeros(
                (batch, heads, 0, size), np.float16 if "16" in past.type else np.float32
            )
    return feed


def _past(outputs: Feed) -> Feed:
    return {
        name.replace("present.", "past_key_values."): tensor
        for name, tensor in outputs.items()
        if name.startswith("present.")
    }


def _reference_session(model: Source) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(model.path())


def _stored(name: str, compute: Callable[[], Feed]) -> Feed:
    """Keeps a computed feed in the cache, so that a process being measured need not load ONNX Runtime."""

    def write(draft: Path) -> None:
        np.savez(draft, allow_pickle=False, **compute())

    with np.load(cached(f"feeds/{name}.npz", write)) as archive:
        return dict(archive)
