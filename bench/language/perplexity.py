"""How well the 4-bit SmolLM2 predicts a real text, the Apache licence, on each runtime."""

from pathlib import Path

import numpy as np

from language.report import Report
from sardonyx._measure.runtimes import ONNXRUNTIME, SARDONYX, Runtime
from zoo.built import SMOLLM2_INT4
from zoo.inputs import decoding, text

LICENCE = Path(__file__).parents[2] / "LICENSE"
WINDOWS, WINDOW_TOKENS = 4, 384


def perplexity(runtime: str) -> float:
    """Each window is read as one prompt, and scored from its second token on."""
    session = Runtime.named(runtime).module.InferenceSession(SMOLLM2_INT4.path())
    ids = text.tokenizer(text.SMOLLM2).encode(" ".join(LICENCE.read_text().split())).ids
    losses = []
    for window in np.array(ids[: WINDOWS * WINDOW_TOKENS], np.int64).reshape(WINDOWS, WINDOW_TOKENS):
        logits = session.run(["logits"], decoding.prompt_feed(session, window[None]))[0][0, :-1]
        logits = logits - logits.max(axis=1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), window[1:]])
    return float(np.exp(np.mean(losses)))


def measure(report: Report) -> None:
    report.table(
        f"Perplexity of SmolLM2-135M in 4 bits on the Apache licence, "
        f"in {WINDOWS} windows of {WINDOW_TOKENS} tokens.",
        [">Sardonyx", ">ONNX Runtime", ">Difference"],
    )
    ours, theirs = perplexity(SARDONYX), perplexity(ONNXRUNTIME)
    report.row([f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs - 1:+.2%}"])
