"""Makes up a decoder's inputs, and says what it has chosen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sardonyx import _native
from sardonyx._cli import terminal, units
from sardonyx._measure.decoders import Decoder, Role
from sardonyx._system.programs import quoted


def sized_decoder(model: Path, decoder: Decoder, sizes: Mapping[str, Sequence[int | None]]) -> Decoder:
    decoder = decoder.with_sizes(sizes).with_inferred_sizes(model)
    if guessed := decoder.unexplained():
        terminal.say(
            f"The model leaves sizes of {units.count(len(guessed), 'input')} open, so they are 1. "
            f"For typical ones, add --shape {guessed[0]}=SIZES.",
            "yellow",
            stderr=True,
        )
    return decoder


def make_up_step(decoder: Decoder, wanted: Sequence[_native.ValueInfo]) -> dict[str, Any]:
    """Those of the wanted inputs that are tensors of a known rank."""
    step, generator = decoder.usual_step(), np.random.default_rng(0)
    declared = {info["name"]: info["shape"] or () for info in wanted if info["name"] in decoder.inputs}
    open_roles = {Role.PAST, Role.NEW, Role.ENCODED} - decoder.fixed().keys()
    open_lengths: dict[Role, str] = {}
    for name, shape in declared.items():
        for role, axis in zip(decoder.inputs[name].roles, shape, strict=False):
            if role in open_roles and isinstance(axis, str):
                open_lengths.setdefault(role, f"--shape {quoted(f'{axis}=N')}")
    terminal.say(
        f"The model is a decoder, and gets {units.count(step.new, 'new token')} after {step.past:,} cached."
        + (f" For other lengths, add {' or '.join(open_lengths.values())}." if open_lengths else ""),
        stderr=True,
    )
    return {name: decoder.make_up(name, step, generator) for name in declared}
