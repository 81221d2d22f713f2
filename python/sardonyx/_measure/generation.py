"""Times a decoder's prompt and the tokens after it, with each runtime keeping the cache its fastest way."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sardonyx import _native
from sardonyx._measure.agreement import difference
from sardonyx._measure.decoders import Decoder, Role, Step
from sardonyx._measure.isolation import Isolated, SubjectError
from sardonyx._measure.load import SHORTEST_JUDGED_SECONDS, LoadMeter
from sardonyx._measure.runtimes import OPENVINO, SARDONYX, Feed, Runtime
from sardonyx._measure.subject import PeakMemory, wait_until_quiet

#: Their past may be longer than the tokens that it holds.
_APPENDING_OPERATORS = ("GroupQueryAttention", "SparseAttention")


def _empty_past(decoder: Decoder, step: Step) -> dict[str, NDArray[Any]]:
    return {name: np.zeros(decoder.shape(name, step), decoder.dtype(name)) for name in decoder.caches}


def _index_of_logits(decoder: Decoder, outputs: list[str]) -> int:
    """Hidden states stand in for them in a model without a head."""
    results = [name for name in outputs if name not in decoder.caches.values()] or outputs
    return outputs.index("logits" if "logits" in results else results[0])


class _FedBack:
    """Each present is given as the next past."""

    def __init__(self, run: Callable[[Feed], list[Any]], decoder: Decoder, outputs: list[str]) -> None:
        self._run, self._decoder = run, decoder
        self._presents = {past: outputs.index(name) for past, name in decoder.caches.items() if name}
        self._logits_index = _index_of_logits(decoder, outputs)

    def reset(self, first: Step, capacity: int) -> None:  # noqa: ARG002
        self._past = _empty_past(self._decoder, first)

    def run(self, feed: Feed) -> None:
        outputs = self._run({**feed, **self._past})
        self._logits = outputs[self._logits_index]
        for past, index in self._presents.items():
            # A merged decoder returns its cross-attention cache once, and then empty tensors.
            if outputs[index].size:
                self._past[past] = outputs[index]

    def logits(self) -> NDArray[Any]:
        return np.asarray(self._logits)

    def way(self) -> str:
        """A cache that grows in place is read-only."""
        return "fed back" if all(past.flags.writeable for past in self._past.values()) else "grown in place"


class _OneBuffer:
    """A past of positions and its present are bound to one buffer, as onnxruntime-genai binds them."""

    def __init__(self, module: Any, session: Any, decoder: Decoder, outputs: list[str]) -> None:
        self._value_of, self._session, self._decoder = module.OrtValue.ortvalue_from_numpy, session, decoder
        self._shared = {
            past: name for past, name in decoder.caches.items() if name and decoder.has_positions(past)
        }
        self._others = [name for name in outputs if name not in self._shared.values()]
        self._states = {
            past: self._others.index(name) for past, name in decoder.caches.items() if name in self._others
        }
        self._logits_index = _index_of_logits(decoder, self._others) if self._others else 0

    def reset(self, first: Step, capacity: int) -> None:
        self._binding = self._session.io_binding()
        for name in self._others:
            self._binding.bind_output(name)
        self._past = _empty_past(self._decoder, dataclasses.replace(first, past=capacity))
        for past, array in self._past.items():
            value = self._value_of(array)
            self._binding.bind_ortvalue_input(past, value)
            if past in self._shared:
                self._binding.bind_ortvalue_output(self._shared[past], value)

    def run(self, feed: Feed) -> None:
        for name, array in feed.items():
            self._binding.bind_cpu_input(name, array)
        # ONNX Runtime would write to the last results, which may be inputs by now, or of another shape.
        for name in self._others:
            self._binding.bind_output(name)
        self._session.run_with_iobinding(self._binding)
        results = self._binding.get_outputs() if self._states else []
        for past, index in self._states.items():
            self._binding.bind_ortvalue_input(past, results[index])

    def logits(self) -> NDArray[Any]:
        """A view, since a copy of a long prompt's would set the peak of memory."""
        return np.asarray(self._binding.get_outputs()[self._logits_index].numpy())

    def way(self) -> str:
        return "one buffer"


@dataclass(frozen=True)
class Turn:
    prompt_seconds: float
    #: The median.
    token_seconds: float
    #: At the prompt's last position.
    logits: NDArray[Any]
    peak_bytes: int | None
    wall_seconds: float
    #: The CPU time of the rest of the machine.
    foreign_seconds: float


class Generator:
    """One runtime on one decoder, inside the process that measures it."""

    def __init__(self, runtime: str, model: Path, decoder: Decoder, threads: int) -> None:
        self._runtime = Runtime.named(runtime)
        self._model, self._decoder, self._threads = model, decoder, threads

    def start(self) -> tuple[str, str]:
        """Loads and warms up. Gives the runtime's version, and how it keeps the cache."""
        summary = _native.summarize_model(self._model)
        outputs = [info["name"] for info in summary["outputs"]]
        self._memory = PeakMemory()
        self._cache = self._load(
            outputs, any(use["name"] in _APPENDING_OPERATORS for use in summary["operators"])
        )
        self.generate(1, 2)
        return self._runtime.version, self._cache.way()

    def _load(self, outputs: list[str], shares_buffers: bool) -> _FedBack | _OneBuffer:
        if self._runtime.name == OPENVINO:
            return _FedBack(self._runtime.load(self._model, self._threads), self._decoder, outputs)
        module = self._runtime.module
        options = module.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        if self._runtime.name == SARDONYX and not shares_buffers:
            options.add_session_config_entry("session.grow_caches_in_place", "1")
        session = module.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])
        if shares_buffers:
            return _OneBuffer(module, session, self._decoder, outputs)
        return _FedBack(functools.partial(session.run, None), self._decoder, outputs)

    def generate(self, prompt: int, tokens: int) -> Turn:
        """The tokens are made up too, so that every runtime does the same work."""
        decoder, generator = self._decoder, np.random.default_rng(0)
        # A model that takes one token at a time reads its prompt so.
        stride = 1 if decoder.fixed().get(Role.NEW) == 1 else prompt
        first = dataclasses.replace(decoder.usual_step(), past=0, new=stride)
        varying = [name for name, each in decoder.inputs.items() if Role.ENCODED not in each.roles]
        lasting = {
            name: decoder.make_up(name, first, generator)
            for name in decoder.inputs
            if name not in varying and name not in decoder.caches
        }
        varying = [name for name in varying if name not in decoder.caches]

        def time_step(past: int, new: int) -> float:
            step = dataclasses.replace(first, past=past, new=new)
            feed = lasting | {name: decoder.make_up(name, step, generator) for name in varying}
            began = time.perf_counter()
            self._cache.run(feed)
            return time.perf_counter() - began

        meter, cpu_began, began = LoadMeter(), time.process_time(), time.perf_counter()
        self._cache.reset(first, prompt + tokens)
        prompt_seconds = sum(time_step(past, stride) for past in range(0, prompt, stride))
        logits = self._cache.logits()
        logits = (logits[:, -1] if logits.ndim == 3 else logits).copy()
        token_seconds = statistics.median(time_step(past, 1) for past in range(prompt, prompt + tokens))
        load = time.perf_counter() - began, meter.foreign_seconds(time.process_time() - cpu_began)
        wait_until_quiet()
        return Turn(prompt_seconds, token_seconds, logits, self._memory.read(), *load)


@dataclass(frozen=True)
class Speed:
    version: str
    cache: str
    #: Of all sequences of the batch together.
    prompt_tokens_per_second: float
    decoded_tokens_per_second: float
    #: Up to and including this prompt.
    peak_bytes: int | None
    #: How far Sardonyx's logits after the prompt are from this peer's, as a share of the largest.
    difference: float | None
    foreign_cores: float


@dataclass
class Race:
    threads: int
    prompt: int
    results: dict[str, Speed] = dataclasses.field(default_factory=dict)
    #: Why a runtime has no result.
    errors: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class _Entrant:
    process: Isolated
    version: str
    cache: str

    def speed(self, turns: list[Turn], ours: Turn, batch: int, prompt: int) -> Speed:
        wall_seconds = sum(turn.wall_seconds for turn in turns)
        foreign_seconds = max(sum(turn.foreign_seconds for turn in turns), 0)
        return Speed(
            self.version,
            self.cache,
            batch * prompt / statistics.median(turn.prompt_seconds for turn in turns),
            batch / statistics.median(turn.token_seconds for turn in turns),
            turns[-1].peak_bytes,
            None if ours is turns[0] else difference(ours.logits, turns[0].logits),
            foreign_seconds / wall_seconds if wall_seconds >= SHORTEST_JUDGED_SECONDS else 0.0,
        )


def _take_turns(
    race: Race, entrants: dict[str, _Entrant], tokens: int, seconds: float
) -> dict[str, list[Turn]]:
    """A runtime that fails drops out. Without Sardonyx there is nothing to compare with."""
    turns: dict[str, list[Turn]] = {name: [] for name in entrants}
    while SARDONYX in turns and sum(turn.wall_seconds for turn in turns[SARDONYX]) < seconds:
        for name in list(turns):
            try:
                turns[name].append(cast(Turn, entrants[name].process.ask("generate", race.prompt, tokens)))
            except SubjectError as error:
                race.errors[name] = str(error)
                del turns[name]
    return turns if SARDONYX in turns else {}


def hold_races(
    model: Path,
    decoder: Decoder,
    *,
    peers: Sequence[str],
    threads: int,
    prompts: Sequence[int],
    tokens: int,
    seconds: float,
    report: Callable[[float], object] = lambda _share_done: None,
) -> list[Race]:
    """At each prompt length the runtimes take turns, at least one, until Sardonyx has had `seconds`."""
    batch = decoder.usual_step().batch
    races = [Race(threads, prompt) for prompt in prompts]
    with contextlib.ExitStack() as cleanup:
        entrants = {}
        for name in (SARDONYX, *peers):
            process = cleanup.enter_context(contextlib.closing(Isolated()))
            try:
                process.create(Generator, name, model, decoder, threads)
                entrants[name] = _Entrant(process, *cast(tuple[str, str], process.ask("start")))
            except SubjectError as error:
                for race in races:
                    race.errors[name] = str(error)
        for done, race in enumerate(races, 1):
            turns = _take_turns(race, entrants, tokens, seconds)
            for name, own in turns.items():
                race.results[name] = entrants[name].speed(own, turns[SARDONYX][0], batch, race.prompt)
            report(done / len(races))
    return races
