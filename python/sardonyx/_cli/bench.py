"""`sardonyx bench`."""

import dataclasses
import enum
from typing import Annotated

import typer

from sardonyx import _native
from sardonyx._cli import arguments, terminal, units
from sardonyx._cli.decoder_bench import USUAL_PROMPT, USUAL_TOKENS, bench_decoder
from sardonyx._cli.feeds import build_feed, shapes_of
from sardonyx._cli.model_files import locate_model
from sardonyx._measure.contest import Contest, Outputs, find_knee, hold_contest
from sardonyx._measure.decoders import Decoder
from sardonyx._measure.judgement import STRICT, Case, Comparison, judge, output_names
from sardonyx._measure.load import is_too_busy
from sardonyx._measure.runtimes import ONNXRUNTIME, OPENVINO, SARDONYX


class Peer(enum.Enum):
    ONNXRUNTIME = ONNXRUNTIME
    OPENVINO = OPENVINO


def bench(
    model: arguments.Model,
    inputs: arguments.Inputs = None,
    shapes: arguments.Shapes = None,
    vs: Annotated[list[Peer] | None, typer.Option(help="Time this runtime too. Repeatable.")] = None,
    threads: Annotated[
        str | None,
        typer.Option("--threads", "-t", metavar="N,N", help="Thread counts to try, such as 1,2,4."),
    ] = None,
    callers: Annotated[
        int, typer.Option(min=1, max=1024, metavar="N", help="Call one session from N threads at once.")
    ] = 1,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="N,N", help=f"A decoder's prompt lengths. Without it, {USUAL_PROMPT}."),
    ] = None,
    tokens: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help=f"Tokens to decode after each prompt. Without it, {USUAL_TOKENS}."
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to time each runtime at each thread count.")] = 2.0,
    as_json: arguments.Json = False,
) -> None:
    """Measure latency, throughput, CPU use, start-up and memory; for a decoder, tokens a second."""
    counts = [_native.default_thread_count()] if threads is None else arguments.thread_counts(threads)
    arguments.require_positive(seconds, "--seconds")
    peers = list(dict.fromkeys(peer.value for peer in vs or ()))
    for peer in peers:
        arguments.require_package(peer, f"--vs {peer}")
    path = locate_model(model)
    decoder = Decoder.recognize(_native.summarize_model(path))
    asks_for_tokens = prompt is not None or tokens is not None
    if asks_for_tokens and decoder is None:
        raise terminal.CommandError(
            "--prompt and --tokens are for a decoder: a model that takes input_ids and a past, and "
            "gives a present."
        )
    if asks_for_tokens and decoder and decoder.obstacle:
        raise terminal.CommandError(
            f"This decoder cannot be called token after token, since {decoder.obstacle}. Leave out "
            "--prompt and --tokens to time one call."
        )
    if asks_for_tokens and (inputs or callers > 1):
        raise terminal.CommandError(
            "--prompt and --tokens make up their own calls: leave out --input and --callers."
        )
    if decoder and not decoder.obstacle and (asks_for_tokens or not (inputs or shapes or callers > 1)):
        bench_decoder(
            model,
            path,
            decoder,
            shapes=shapes or (),
            peers=peers,
            counts=counts,
            prompts=arguments.whole_numbers(prompt or str(USUAL_PROMPT), "--prompt", "128,1024"),
            tokens=tokens or USUAL_TOKENS,
            seconds=seconds,
            as_json=as_json,
        )
        return
    feed = build_feed(path, inputs, shapes)

    contests = []
    judged: dict[str, list[Comparison]] = {}

    def judge_outputs(peer: str, ours: Outputs, theirs: Outputs) -> None:
        if peer not in judged:
            case = Case.of(feed, output_names(path), ours[0], theirs[0])
            (outputs,) = judge(path, [case], STRICT, ONNXRUNTIME if peer == ONNXRUNTIME else SARDONYX)
            judged[peer] = list(outputs.values())

    for count in counts:
        with terminal.progress(f"Timing on {units.count(count, 'thread')}") as report:
            contest = hold_contest(
                path,
                [feed],
                peers=peers,
                threads=count,
                seconds=seconds,
                callers=callers,
                report=report,
                on_outputs=judge_outputs,
            )
        if SARDONYX in contest.errors:
            raise terminal.CommandError(contest.errors[SARDONYX])
        contests.append(contest)

    knee = find_knee(contests) if len(contests) > 1 else None
    if as_json:
        measured = [dataclasses.asdict(contest) for contest in contests]
        agrees = {peer: not any(each.diverges for each in outputs) for peer, outputs in judged.items()}
        terminal.show_json(
            {
                "inputs": shapes_of(feed),
                "callers": callers,
                "contests": measured,
                "knee": knee,
                "agrees": agrees,
            }
        )
    else:
        title = f"{model} on {units.inputs(shapes_of(feed))}"
        _show_table(title if callers == 1 else f"{title}, from {callers} callers", contests, peers, callers)
        _show_findings(contests, knee, judged)
    _warn_of_load(contests, callers)
    if failures := {peer: error for contest in contests for peer, error in contest.errors.items()}:
        raise terminal.CommandError("\n".join(f"{peer} failed: {error}" for peer, error in failures.items()))


def _show_table(title: str, contests: list[Contest], peers: list[str], callers: int) -> None:
    headers = [
        ">Threads",
        "Runtime",
        ">Median",
        *([">p95"] if callers == 1 else [">p99", ">Calls/s"]),
        ">Cores",
        ">CPU/run",
        ">Start-up",
        ">Memory",
    ]
    rows = [
        [
            str(contest.threads),
            runtime,
            units.duration(result.seconds),
            *(
                [units.duration(result.p95_seconds)]
                if callers == 1
                else [units.duration(result.p99_seconds), f"{result.calls_per_second:,.1f}"]
            ),
            f"{result.cores_busy:.1f}",
            units.duration(result.cpu_seconds),
            units.duration(result.startup_seconds),
            units.size(result.peak_bytes),
        ]
        for contest in contests
        for runtime, result in contest.results.items()
    ]
    if not peers:
        for row in (headers, *rows):
            del row[1]
    terminal.show_table(title, headers, rows)


def _warn_of_load(contests: list[Contest], callers: int) -> None:
    disturbances = [
        result.foreign_cores
        for contest in contests
        for result in contest.results.values()
        if is_too_busy(result.foreign_cores, max(contest.threads, callers))
    ]
    if disturbances:
        terminal.warn_of_busy_machine(max(disturbances))


def _show_findings(contests: list[Contest], knee: int | None, judged: dict[str, list[Comparison]]) -> None:
    for contest in contests:
        for peer, result in contest.results.items():
            if result.difference is None:
                continue
            agree = not any(each.diverges for each in judged[peer])
            why = ", which the model's own rounding explains" * any(
                each.is_sensitive for each in judged[peer]
            )
            terminal.say(
                f"On {units.count(contest.threads, 'thread')}, Sardonyx runs at "
                f"{units.ratio(contest.ratio(peer))} the speed of {peer} {result.version}. "
                f"Outputs {'agree to' if agree else 'DIFFER by'} {units.difference(result.difference)}"
                f"{why if agree else '; see `sardonyx verify`'}.",
                "" if agree else "yellow",
            )
    if knee == contests[-1].threads:
        terminal.say(f"No knee up to {knee} threads: more may still help.")
    elif knee:
        terminal.say(
            f"The knee is at {units.count(knee, 'thread')}: more gain little latency for their CPU time."
        )
