"""Prompts and decoding in 4 bits: onnxruntime-genai on both runtimes, and llama.cpp."""

import json
from collections.abc import Sequence
from pathlib import Path

import onnx

from language import materials
from language.contenders import ONNXRUNTIME, SARDONYX, Program, medians, running, take_turns
from language.report import Report
from sardonyx._cli import units
from sardonyx._measure.roofline import Limits
from zoo.inputs import text

LLAMA_CPP = "llama.cpp"
WITHOUT_FLASH = "llama.cpp without flash attention"
PEERS = (ONNXRUNTIME, LLAMA_CPP)
DECODED_TOKENS = 32


def prepare(name: str) -> dict[str, Program]:
    _, model = materials.MODELS[name]
    genai = Program(materials.genai_python(), "generate_genai", model.path().parent)
    python, gguf = materials.llama_cpp_python(), materials.gguf_of(model)
    return {
        SARDONYX: genai,
        ONNXRUNTIME: genai,
        LLAMA_CPP: Program(python, "generate_llama_cpp", gguf),
        WITHOUT_FLASH: Program(python, "decode_llama_cpp", gguf),
    }


def bytes_a_token(folder: Path, position: int) -> float:
    """What decoding must read: the products' codes, their scales in 16 bits, and the float cache so far."""
    weights = 0.0
    for node in onnx.load(folder / "model.onnx", load_external_data=False).graph.node:
        if node.op_type == "MatMulNBits":
            given = {attribute.name: attribute.i for attribute in node.attribute}
            weights += given["K"] * given["N"] * (given["bits"] / 8 + 2 / given["block_size"])
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    floats: int = 2 * decoder["num_hidden_layers"] * decoder["num_key_value_heads"] * decoder["head_size"]
    return weights + 4 * floats * position


def measure(name: str, limits: dict[int, Limits], prompts: Sequence[int], turns: int, report: Report) -> None:
    """Only prompts of up to 256 tokens are repeated."""
    programs, (title, _) = prepare(name), materials.MODELS[name]
    report.table(
        f"{title}, in tokens a second. Each triple is {SARDONYX} / {' / '.join(PEERS)}; "
        f"{LLAMA_CPP} decodes with flash attention or without, whichever is faster.",
        [
            *(">Threads", ">Prompt", ">Reading it", ">Over the better peer"),
            *(">Decoding", ">Over the better peer", ">Of the memory limit", ">Peak memory, MB"),
        ],
    )
    for threads, limit in limits.items():
        with running(programs, threads) as contenders:
            take_turns(contenders, 1, prompt=_prompt(4), tokens=2)
            for length in prompts:
                replies = take_turns(
                    contenders, turns if length <= 256 else 1, prompt=_prompt(length), tokens=DECODED_TOKENS
                )
                decoding = {who: 1 / taken for who, taken in medians(replies, "token_seconds").items()}
                decoding[LLAMA_CPP] = max(decoding[LLAMA_CPP], decoding.pop(WITHOUT_FLASH))
                del replies[WITHOUT_FLASH]
                reading = {who: length / taken for who, taken in medians(replies, "prompt_seconds").items()}
                moved = bytes_a_token(programs[SARDONYX].model, length + DECODED_TOKENS // 2)
                report.row(
                    [
                        threads,
                        f"{length:,}",
                        *_speeds(reading),
                        *_speeds(decoding),
                        units.share(moved * decoding[SARDONYX] / limit.bytes_per_second),
                        " / ".join(f"{own[-1]['peak_bytes'] / 1e6:,.0f}" for own in replies.values()),
                    ]
                )


def _prompt(length: int) -> list[int]:
    return list(map(int, text.passage_tokens(text.SMOLLM2, length)[0]))


def _speeds(speeds: dict[str, float]) -> tuple[str, str]:
    return (
        " / ".join(f"{speed:,.{0 if speed >= 100 else 1}f}" for speed in speeds.values()),
        units.ratio(speeds[SARDONYX] / max(speeds[peer] for peer in PEERS)),
    )
