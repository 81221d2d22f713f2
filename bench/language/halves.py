"""GPT-2 in float16 against float32, both on Sardonyx, as `sardonyx bench` runs them."""

import contextlib
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from language.report import Report
from sardonyx import _native
from sardonyx._cli import units
from sardonyx._measure.decoders import Decoder
from sardonyx._measure.generation import Generator, Turn
from sardonyx._measure.isolation import Isolated
from sardonyx._measure.runtimes import SARDONYX
from zoo import WORKLOADS

PROMPT = 128
DECODED_TOKENS = 32


def prepare() -> list[Path]:
    return [WORKLOADS[name].model() for name in ("gpt2-fp16", "gpt2")]


def measure(counts: Iterable[int], turns: int, report: Report) -> None:
    report.table(
        f"GPT-2 on Sardonyx with a prompt of {PROMPT}, in tokens a second. Each pair is float16 / float32.",
        [">Threads", ">Reading it", ">Ratio", ">Decoding", ">Ratio", ">Peak memory, MB", ">Ratio"],
    )
    for threads in counts:
        with contextlib.ExitStack() as cleanup:
            processes = []
            for model in prepare():
                processes.append(process := cleanup.enter_context(contextlib.closing(Isolated())))
                process.create(
                    Generator, SARDONYX, model, Decoder.recognize(_native.summarize_model(model)), threads
                )
                process.ask("start")
            rounds = [
                [cast(Turn, each.ask("generate", PROMPT, DECODED_TOKENS)) for each in processes]
                for _ in range(turns)
            ]
        half, full = map(_figures, zip(*rounds, strict=True))
        cells = [(f"{a:,.1f} / {b:,.1f}", units.ratio(a / b)) for a, b in zip(half, full, strict=True)]
        report.row([threads, *(cell for pair in cells for cell in pair)])


def _figures(turns: tuple[Turn, ...]) -> tuple[float, float, float]:
    return (
        PROMPT / statistics.median(turn.prompt_seconds for turn in turns),
        1 / statistics.median(turn.token_seconds for turn in turns),
        (turns[-1].peak_bytes or float("nan")) / 1e6,
    )
