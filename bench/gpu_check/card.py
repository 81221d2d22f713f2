"""Runs one model of the check on the card: against the CPU's results, the card's limits and PyTorch."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

import sardonyx
from gpu_check.models import Trial
from sardonyx._measure.agreement import difference
from sardonyx._measure.roofline import Limits, profile_model
from sardonyx._measure.runtimes import Feed

VULKAN = "VulkanExecutionProvider"


@dataclass(frozen=True)
class Card:
    device_id: int
    #: With `device_id`.
    options: dict[str, str]
    limits: Limits
    #: PyTorch's device, if PyTorch is installed.
    peer: Any = None


@dataclass(frozen=True)
class Outcome:
    title: str
    aim: float | None
    #: Why there are no figures.
    problem: str | None = None
    #: From the CPU's outputs, as a share of the largest.
    difference: float | None = None
    seconds: float | None = None
    #: The least time that the limits allow, over the time taken; and which limit that is.
    share_of_limit: float | None = None
    limited_by: str | None = None
    pytorch_seconds: float | None = None


def try_on(card: Card, trial: Trial, seconds: float) -> Outcome:
    model, feed = trial.graph.build()
    expected = sardonyx.InferenceSession(model).run(None, feed)
    try:
        apart, taken = _run_on_card(card, trial, model, feed, expected, seconds)
    except sardonyx.Error as error:
        return Outcome(trial.title, trial.aim, str(error))
    if apart > trial.graph.tolerance:
        return Outcome(trial.title, trial.aim, f"it is off by {apart:.1e} of the CPU's result", apart)

    proto = onnx.load_from_string(model)
    written = (output for position, output in enumerate(expected) if position not in trial.caches)
    moved = sum(each.nbytes for each in (*feed.values(), *written))
    moved += sum(len(each.raw_data) for each in proto.graph.initializer)
    floor, limit = card.limits.floor(_flops(model, feed), moved)
    peer = _time_pytorch(card, proto, feed, expected, seconds) if card.peer is not None else None
    return Outcome(trial.title, trial.aim, None, apart, taken, floor / taken, limit, peer)


def _run_on_card(
    card: Card, trial: Trial, model: bytes, feed: Feed, expected: list[Any], seconds: float
) -> tuple[float, float]:
    """The difference from what is expected, and the time. A replayed run counts as the first does."""
    session = sardonyx.InferenceSession(model, providers=[(VULKAN, card.options)])
    binding = _bound_on_device(session, feed, expected, trial, card.device_id)
    session.run_with_iobinding(binding)
    first = difference(binding.copy_outputs_to_cpu(), expected)
    taken = _median_seconds(lambda: session.run_with_iobinding(binding), seconds)
    return max(first, difference(binding.copy_outputs_to_cpu(), expected)), taken


def _bound_on_device(
    session: sardonyx.InferenceSession, feed: Feed, outputs: list[Any], trial: Trial, device_id: int
) -> sardonyx.IOBinding:
    """Tensors stay on the card, as between the models of a pipeline, so that no time is the bus's."""
    binding = session.io_binding()
    inputs = [sardonyx.OrtValue.ortvalue_from_numpy(array, "vulkan", device_id) for array in feed.values()]
    for name, value in zip(feed, inputs, strict=True):
        # Lengths are the caller's to update, and a shape rule may want to read them.
        binding.bind_ortvalue_input(
            name, value if value.shape() else sardonyx.OrtValue.ortvalue_from_numpy(feed[name])
        )
    for position, (output, like) in enumerate(zip(session.get_outputs(), outputs, strict=True)):
        target = (
            inputs[trial.caches[position]]
            if position in trial.caches
            else sardonyx.OrtValue.ortvalue_from_shape_and_type(like.shape, like.dtype, "vulkan", device_id)
        )
        binding.bind_ortvalue_output(output.name, target)
    return binding


def _flops(model: bytes, feed: Feed) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model)
        return profile_model(path, [feed], threads=None, seconds=0).flops


def _time_pytorch(
    card: Card, model: onnx.ModelProto, feed: Feed, expected: list[Any], seconds: float
) -> float | None:
    """None unless PyTorch computes the same thing."""
    from gpu_check import pytorch

    program = pytorch.load(model, feed, card.peer)
    if program is None:
        return None
    program.run()
    return _median_seconds(program.run, seconds) if difference(program.outputs(), expected) < 1e-2 else None


def _median_seconds(run: Callable[[], object], seconds: float) -> float:
    """Of the later half of the calls, since a card's clock rises under load."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 2 :])
