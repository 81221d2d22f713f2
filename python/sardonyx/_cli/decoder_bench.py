"""`sardonyx bench` on a decoder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from sardonyx._cli import terminal, units
from sardonyx._cli.decoder_feeds import sized_decoder
from sardonyx._cli.feeds import known_sizes
from sardonyx._measure.decoders import Decoder, Role
from sardonyx._measure.generation import Race, hold_races
from sardonyx._measure.load import is_too_busy
from sardonyx._measure.runtimes import SARDONYX

USUAL_PROMPT = 128
USUAL_TOKENS = 32


def bench_decoder(
    title: str,
    path: Path,
    decoder: Decoder,
    *,
    shapes: Sequence[str],
    peers: Sequence[str],
    counts: Sequence[int],
    prompts: Sequence[int],
    tokens: int,
    seconds: float,
    as_json: bool,
) -> None:
    sized = sized_decoder(path, decoder, known_sizes(path, shapes))
    if (sized.fixed().keys() - decoder.fixed().keys()) & {Role.PAST, Role.NEW, Role.TOTAL}:
        raise terminal.CommandError("--prompt and --tokens set the lengths, so --shape must leave them open.")
    races: list[Race] = []
    for count in counts:
        with terminal.progress(f"Generating on {units.count(count, 'thread')}") as report:
            races += hold_races(
                path,
                sized,
                peers=peers,
                threads=count,
                prompts=prompts,
                tokens=tokens,
                seconds=seconds,
                report=report,
            )

    batch = sized.usual_step().batch
    if as_json:
        terminal.show_json({"batch": batch, "tokens": tokens, "races": list(map(dataclasses.asdict, races))})
    elif any(race.results for race in races):
        setting = f"{units.count(tokens, 'token')} after each prompt" + (
            f", in a batch of {batch}" if batch > 1 else ""
        )
        _show_table(f"{title}, {setting}", races, bool(peers))
        _show_findings(races)
    disturbances = [
        speed.foreign_cores
        for race in races
        for speed in race.results.values()
        if is_too_busy(speed.foreign_cores, race.threads)
    ]
    if disturbances:
        terminal.warn_of_busy_machine(max(disturbances))
    failures = [
        f"{name} failed at a prompt of {race.prompt}: {error}"
        for race in races
        for name, error in race.errors.items()
    ]
    if failures:
        raise terminal.CommandError("\n".join(dict.fromkeys(failures)))


def _show_table(title: str, races: list[Race], has_peers: bool) -> None:
    headers = [">Threads", ">Prompt", "Runtime", ">Prompt tokens/s", ">Decoded tokens/s", ">Memory", "Cache"]
    rows = [
        [
            str(race.threads),
            f"{race.prompt:,}",
            runtime,
            f"{speed.prompt_tokens_per_second:,.1f}",
            f"{speed.decoded_tokens_per_second:,.1f}",
            units.size(speed.peak_bytes),
            speed.cache,
        ]
        for race in races
        for runtime, speed in race.results.items()
    ]
    if not has_peers:
        for row in (headers, *rows):
            del row[2]
    terminal.show_table(title, headers, rows)


def _show_findings(races: list[Race]) -> None:
    for race in races:
        for peer, theirs in race.results.items():
            if peer == SARDONYX:
                continue
            ours = race.results[SARDONYX]
            terminal.say(
                f"On {units.count(race.threads, 'thread')}, Sardonyx reads a prompt of {race.prompt:,} at "
                f"{units.ratio(ours.prompt_tokens_per_second / theirs.prompt_tokens_per_second)} the "
                f"speed of {peer} {theirs.version}, and decodes at "
                f"{units.ratio(ours.decoded_tokens_per_second / theirs.decoded_tokens_per_second)}. "
                f"Their logits differ by {units.difference(theirs.difference)} of the largest."
            )
