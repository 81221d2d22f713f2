"""Times language models on Sardonyx and its peers, in Markdown. `make bench-language` calls this."""

import argparse
import functools
import sys
from collections.abc import Callable
from pathlib import Path

from language import halves, materials, perplexity, tokens, transcription
from language.report import Report
from results import Machine
from sardonyx._cli import arguments, terminal, units
from sardonyx._measure.roofline import Limits
from zoo.built import SMOLLM2_INT4
from zoo.genai_builder import GENAI_VERSION

#: Each part, and what makes its environments and models. The longest comes last.
PARTS: dict[str, Callable[[], object]] = {
    "smollm2": functools.partial(tokens.prepare, "smollm2"),
    "float16": halves.prepare,
    "whisper": transcription.prepare,
    "perplexity": SMOLLM2_INT4.path,
    "llama-1b": functools.partial(tokens.prepare, "llama-1b"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m language", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    add("--threads", default="1,2", metavar="N,N", help="thread counts (default: 1,2)")
    add("--prompt", default="128,1024,4096", metavar="N,N", help="prompt lengths (default: 128,1024,4096)")
    add("--turns", type=int, default=3, help="for each contender, but on long prompts (default: 3)")
    add("--markdown", type=Path, metavar="FILE", help="also write the tables there, as each row arrives")
    add("--prepare", action="store_true", help="make the environments and models, and time nothing")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no part is named {', '.join(unknown)}; there are {', '.join(PARTS)}")
    return options


def describe_setting(limits: dict[int, Limits]) -> str:
    machine = Machine.describe()
    peers = [f"onnxruntime-genai=={GENAI_VERSION}", materials.ONNXRUNTIME, materials.LLAMA_CPP]
    peers += [materials.OPTIMUM, materials.CTRANSLATE2]
    bandwidths = [
        f"{limit.bytes_per_second / 1e9:.1f} GB/s on {units.count(threads, 'thread')}"
        for threads, limit in limits.items()
    ]
    return (
        f"{machine.processor}, {machine.logical_cores} logical cores, {machine.instruction_set}; "
        f"{', '.join(peers).replace('==', ' ')}.\nThe memory limit is {', '.join(bandwidths)}."
    )


def main() -> int:
    options = parse_arguments()
    counts = arguments.thread_counts(options.threads)
    prompts = arguments.whole_numbers(options.prompt, "--prompt", "128,1024")
    arguments.require_positive(options.turns, "--turns")
    parts = list(dict.fromkeys(options.parts or PARTS))
    for part in parts:
        PARTS[part]()
    if options.prepare:
        return 0

    limits = {threads: Limits.measure(threads) for threads in counts}
    report = Report(options.markdown)
    report.paragraph(describe_setting(limits))
    status = 0
    for part in parts:
        # A part that fails must not cost the others their long run.
        status |= terminal.report_failure(
            {
                "float16": functools.partial(halves.measure, counts, options.turns, report),
                "whisper": functools.partial(transcription.measure, counts, options.turns, report),
                "perplexity": functools.partial(perplexity.measure, report),
            }.get(part, functools.partial(tokens.measure, part, limits, prompts, options.turns, report))
        )
        if status > 1:
            break
    return status


if __name__ == "__main__":
    sys.exit(terminal.report_failure(main))
