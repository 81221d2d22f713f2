"""Whisper-tiny on thirty seconds of speech: optimum on both runtimes, and CTranslate2."""

from collections.abc import Iterable

from language import materials
from language.contenders import ONNXRUNTIME, SARDONYX, Program, medians, running, take_turns
from language.report import Report
from sardonyx._cli import units
from sardonyx._cli.terminal import CommandError

CTRANSLATE2 = "CTranslate2"


def prepare() -> dict[str, Program]:
    python = materials.whisper_python()
    materials.whisper_features()
    optimum = Program(python, "transcribe_optimum", materials.whisper_for_optimum())
    ctranslate2 = Program(python, "transcribe_ctranslate2", materials.whisper_for_ctranslate2())
    return {SARDONYX: optimum, ONNXRUNTIME: optimum, CTRANSLATE2: ctranslate2}


def measure(counts: Iterable[int], turns: int, report: Report) -> None:
    report.table(
        "Whisper-tiny in float32, a whole greedy transcription of 30 seconds, from the spectrogram on.",
        [">Threads", f">{SARDONYX}", f">{ONNXRUNTIME}", ">Ratio", f">{CTRANSLATE2}", ">Ratio", ">Tokens"],
    )
    for threads in counts:
        with running(prepare(), threads) as contenders:
            replies = take_turns(contenders, 1 + turns, features=str(materials.whisper_features()))
        chosen = {who: own[0]["chosen"] for who, own in replies.items()}
        if chosen[SARDONYX] != chosen[ONNXRUNTIME]:
            raise CommandError(f"The transcriptions differ: {chosen}")
        seconds = medians({who: own[1:] for who, own in replies.items()}, "seconds")
        cells = [threads, units.duration(seconds[SARDONYX])]
        for peer in (ONNXRUNTIME, CTRANSLATE2):
            cells += [units.duration(seconds[peer]), units.ratio(seconds[peer] / seconds[SARDONYX])]
        report.row([*cells, " / ".join(str(len(tokens)) for tokens in chosen.values())])
