"""Puts a model's inputs together from `--input` and `--shape`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sardonyx import _native
from sardonyx._cli.decoder_feeds import make_up_step, sized_decoder
from sardonyx._cli.input_files import read_inputs, restore_types
from sardonyx._cli.open_sizes import OpenShape, fit_open_sizes
from sardonyx._cli.terminal import CommandError, say
from sardonyx._conversion import normalize, split_type
from sardonyx._measure.decoders import Decoder

_SAMPLE_RATE = re.compile(r"sr|sampl(e|ing)_?rate", re.IGNORECASE)


def build_feed(model: Path, sources: Sequence[str] | None, shapes: Sequence[str] | None) -> dict[str, Any]:
    """Inputs that no source gives are generated, unless there are sources and no shapes."""
    summary = _native.summarize_model(model)
    declared = {info["name"]: info for info in summary["inputs"]}
    feed: dict[str, Any] = {}
    for source in sources or ():
        for name, value in _named_values(source, declared).items():
            if name in feed:
                raise CommandError(f"Input '{name}' is given twice.")
            feed[name] = _typed(value, declared[name]) if name in declared else value

    missing = [
        info for name, info in declared.items() if feed.get(name) is None and "optional" not in info["type"]
    ]
    if missing and sources and not shapes:
        raise CommandError(
            f"No value for {_quoted([info['name'] for info in missing])}; got {_quoted(feed) or 'none'}. "
            "Add --input NAME=FILE, or --shape NAME=SIZES to have the rest generated."
        )
    sizes = _Sizes(declared, feed, shapes or ())
    generator = np.random.default_rng(0)
    if missing and (decoder := Decoder.recognize(summary)):
        feed |= make_up_step(sized_decoder(model, decoder, sizes.all_known()), missing)
        missing = [info for info in missing if info["name"] not in decoder.inputs]
    feed |= {info["name"]: _generate(info, sizes.of(info), generator) for info in missing}
    if guessed := {info["name"]: sizes.known(info) for info in missing if sizes.guesses_beyond_batch(info)}:
        size = fit_open_sizes(
            model, feed, guessed, lambda name, shape: _generate(declared[name], shape, generator)
        )
        say(
            f"The model leaves sizes of {_quoted(guessed)} open, so they are 1"
            f"{f', or {size} where it refuses that' if size > 1 else ''}. "
            f"For typical ones, add --shape {next(iter(guessed))}=SIZES.",
            "yellow",
            stderr=True,
        )
    return feed


def known_sizes(model: Path, shapes: Sequence[str]) -> dict[str, OpenShape]:
    """Of each input, as far as the model and `--shape` fix them."""
    declared = {info["name"]: info for info in _native.summarize_model(model)["inputs"]}
    return _Sizes(declared, {}, shapes).all_known()


def shapes_of(feed: dict[str, Any]) -> dict[str, list[int] | None]:
    return {
        name: list(value.shape) if isinstance(value, np.ndarray) else None for name, value in feed.items()
    }


def _quoted(names: Collection[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _only_input(declared: Collection[str], option: str, argument: str) -> str:
    if len(declared) != 1:
        raise CommandError(
            f"Say which input '{argument}' is for, as in {option} NAME={argument}. "
            f"The model has {_quoted(declared) or 'none'}."
        )
    return next(iter(declared))


def _named_values(source: str, declared: Collection[str]) -> dict[str, Any]:
    # Names and paths may both hold "=", so a known name decides where the split is.
    name = max((name for name in declared if source.startswith(f"{name}=")), key=len, default=None)
    if name is None and re.match(r"[^{\[\"]+=", source) and not Path(source).exists():
        name = source.partition("=")[0]
    if name is not None:
        value, _ = read_inputs(source[len(name) + 1 :])
        if source.lower().endswith(".npz") and isinstance(value, dict):
            if name not in value and len(value) != 1:
                raise CommandError(f"{source}: no array has that name. The file has {_quoted(value)}.")
            value = value.get(name, next(iter(value.values())))
        return {name: value}

    value, own_name = read_inputs(source)
    if isinstance(value, dict):
        return value
    return {
        own_name if own_name and own_name in declared else _only_input(declared, "--input", source): value
    }


def _typed(value: Any, info: _native.ValueInfo) -> Any:
    """Tensors become arrays here, so that a benchmark does not time their conversion."""
    value = restore_types(value, info["type"])
    is_tensor = split_type(info["type"])[0] == "tensor"
    return normalize(value, info["type"], info["name"]) if is_tensor and value is not None else value


class _Sizes:
    """The shapes of generated inputs, which agree with the given ones on named dimensions."""

    def __init__(
        self, declared: dict[str, _native.ValueInfo], feed: dict[str, Any], shapes: Sequence[str]
    ) -> None:
        names = {size for info in declared.values() for size in info["shape"] or () if isinstance(size, str)}
        self._inputs: dict[str, list[int]] = {}
        self._dimensions: dict[int | str | None, int] = {}
        for argument in shapes:
            name, _, text = argument.rpartition("=")
            name, sizes = name or _only_input(declared, "--shape", argument), _parse_sizes(text)
            if name in feed:
                raise CommandError(f"Input '{name}' has both a value and a --shape. Leave one out.")
            if name in declared:
                self._inputs[name] = sizes
            elif name not in names:
                raise CommandError(
                    f"--shape {argument}: the model has no such input or dimension. "
                    f"It has {_quoted([*declared, *sorted(names)])}."
                )
            elif len(sizes) != 1:
                raise CommandError(f"--shape {argument}: '{name}' is a dimension, and takes one number.")
            else:
                self._dimensions[name] = sizes[0]

        self._declared = declared
        self._given = shapes_of(feed) | self._inputs
        for name, shape in self._given.items():
            axes = declared[name]["shape"] if name in declared else None
            for axis, size in zip(axes or (), shape or (), strict=False):
                if isinstance(axis, str):
                    self._dimensions.setdefault(axis, size)

    def of(self, info: _native.ValueInfo) -> list[int] | None:
        if info["name"] in self._inputs or info["shape"] is None:
            return self._inputs.get(info["name"])
        return [1 if (size := self._size(axis)) is None else size for axis in info["shape"]]

    def known(self, info: _native.ValueInfo) -> OpenShape:
        return list(map(self._size, info["shape"] or ()))

    def all_known(self) -> dict[str, OpenShape]:
        return {name: [*(self._given.get(name) or self.known(info))] for name, info in self._declared.items()}

    def guesses_beyond_batch(self, info: _native.ValueInfo) -> bool:
        """A batch of one is usual, but an image of one pixel is not."""
        return info["name"] not in self._inputs and None in self.known(info)[1:]

    def _size(self, axis: int | str | None) -> int | None:
        return axis if isinstance(axis, int) and axis >= 0 else self._dimensions.get(axis)


def _parse_sizes(text: str) -> list[int]:
    inner = text.strip().strip("[]()").strip().removesuffix(",")
    parts = [part.strip() for part in re.split(r"[,x]", inner)] if inner else []
    if not all(part.isdecimal() for part in parts):
        raise CommandError(f"--shape takes whole numbers, such as 1,3,224,224; got '{text}'.")
    return [int(part) for part in parts]


def _generate(info: _native.ValueInfo, shape: list[int] | None, generator: np.random.Generator) -> Any:
    name, (kind, element) = info["name"], split_type(info["type"])
    if kind != "tensor":
        raise CommandError(
            f"Input '{name}' is {info['type']}, which cannot be generated. Give it with --input."
        )
    if shape is None:
        raise CommandError(f"The model does not declare the shape of '{name}'. Add --shape {name}=SIZES.")
    dtype = _native.dtype_named(element)
    if element == "string":
        return np.full(shape, "text", dtype)
    if _SAMPLE_RATE.fullmatch(name):
        return np.full(shape, 16_000).astype(dtype)
    # One is a valid token, mask, length and flag, where random integers seldom are.
    if element == "bool" or "int" in element:
        return np.ones(shape, dtype)
    return np.asarray(generator.random(shape, np.float32)).astype(dtype)
