"""Recognises a decoder by its past and present, and makes up inputs that agree with each other."""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sardonyx import InferenceSession, _native
from sardonyx._conversion import split_type

_CACHE = re.compile(r"(past|present)(?:_key_values?)?([._].*|)")
_TOKEN_NAMES = ("decoder_input_ids", "input_ids", "inputs_embeds")


class Role(enum.Enum):
    """What an axis counts. Each value names a field of `Step`."""

    BATCH = "batch"
    PAST = "past"
    NEW = "new"
    TOTAL = "total"
    ENCODED = "encoded"
    #: Of a cache that is no longer as a present than as a past, and so must have room.
    CAPACITY = "capacity"


@dataclass(frozen=True)
class Step:
    """One call: `new` tokens after `past` ones. `encoded` is the length of an encoder's output."""

    batch: int = 1
    past: int = 31
    new: int = 1
    encoded: int = 64
    window: int = 0

    @property
    def total(self) -> int:
        return self.past + self.new

    @property
    def capacity(self) -> int:
        return max(self.total, self.window)


@dataclass(frozen=True)
class Input:
    element: str
    #: None where neither the model nor the user has fixed the size.
    sizes: list[int | None]
    roles: list[Role | None]


@dataclass(frozen=True)
class Decoder:
    inputs: dict[str, Input]
    tokens: str
    #: For each past, its present. A cross-attention cache may have none.
    caches: dict[str, str | None]
    vocabulary: int | None
    #: Why it cannot be called token after token, if that is so.
    obstacle: str | None
    #: The longest that a sliding cache must hold.
    window: int = 0

    @classmethod
    def recognize(cls, summary: _native.ModelSummary) -> Decoder | None:
        declared = {
            info["name"]: (split_type(info["type"])[1], info["shape"])
            for info in summary["inputs"]
            if info["type"].startswith("tensor") and info["shape"] is not None
        }
        presents = {
            key: info["name"] for info in summary["outputs"] if (key := _key(info["name"], "present"))
        }
        caches = {
            name: presents.get(key)
            for name, (_, shape) in declared.items()
            if (key := _key(name, "past")) and len(shape) > 1
        }
        tokens = next((name for name in _TOKEN_NAMES if name in declared), None)
        if tokens is None or len(declared[tokens][1]) < 2 or not any(caches.values()):
            return None
        has_open_batch = _size(declared[tokens][1][0]) is None
        is_sparse = any(use["name"] == "SparseAttention" for use in summary["operators"])
        inputs = {
            name: Input(
                element,
                list(map(_size, shape)),
                _cache_roles(name, shape, has_open_batch, Role.CAPACITY if is_sparse else Role.PAST)
                if name in caches
                else _roles(name, len(shape), tokens),
            )
            for name, (element, shape) in declared.items()
        }
        outputs = {info["name"]: info["shape"] or [] for info in summary["outputs"]}
        obstacles = [
            f"the shape of '{present}' does not fit '{past}'"
            for past, present in caches.items()
            if present and not _is_encoders(past) and _contradict(declared[past][1], outputs[present])
        ]
        if (new := inputs[tokens].sizes[1]) not in (None, 1):
            obstacles.append(f"each call takes exactly {new} tokens")
        vocabulary = _size(outputs["logits"][-1]) if outputs.get("logits") else None
        return cls(inputs, tokens, caches, vocabulary, next(iter(obstacles), None))

    def with_sizes(self, sizes: Mapping[str, Sequence[int | None]]) -> Decoder:
        """Fixes more of the inputs' sizes. A shape of another rank is left for the run to refuse."""
        inputs = dict(self.inputs)
        for name in sizes.keys() & inputs.keys():
            roles = inputs[name].roles if len(sizes[name]) == len(inputs[name].roles) else None
            inputs[name] = Input(inputs[name].element, list(sizes[name]), roles or [None] * len(sizes[name]))
        return dataclasses.replace(self, inputs=inputs)

    def with_inferred_sizes(self, model: Path) -> Decoder:
        """onnxruntime-genai's builder declares neither the size of a head nor that of a window."""
        return self._with_head_sizes(model)._with_window(model)

    def _with_window(self, model: Path) -> Decoder:
        if not any(Role.CAPACITY in each.roles for each in self.inputs.values()):
            return self
        graph = _native.print_optimized_graph(model, _native.Options())
        windows = map(int, re.findall(r"\blocal_window_size=(\d+).*\bsliding_window_cache=1", graph))
        return dataclasses.replace(self, window=max(windows, default=0))

    def _with_head_sizes(self, model: Path) -> Decoder:
        pasts = {name: present for name in self.unexplained() if (present := self.caches.get(name))}
        if not pasts:
            return self
        inferred = {info.name: info.shape for info in InferenceSession(model).get_outputs()}
        return self.with_sizes(
            {
                name: [
                    _size(axis) if size is None and role is None else size
                    for size, role, axis in zip(each.sizes, each.roles, inferred[pasts[name]], strict=True)
                ]
                for name, each in self.inputs.items()
                if name in pasts and len(inferred[pasts[name]]) == len(each.sizes)
            }
        )

    def fixed(self) -> dict[Role, int]:
        found: dict[Role, int] = {}
        for each in self.inputs.values():
            for role, size in zip(each.roles, each.sizes, strict=True):
                if role is not None and size is not None:
                    found.setdefault(role, size)
        return found

    def usual_step(self) -> Step:
        """One token after a few; or a prompt, if only the number of new tokens is fixed, and is more."""
        fixed = self.fixed()
        past, total = fixed.get(Role.PAST), fixed.get(Role.TOTAL)
        new = fixed.get(Role.NEW, Step.new if past is None or total is None else max(total - past, 1))
        if total is not None:
            past = max(total - new, 0)
        elif past is None:
            past = Step.past if new == 1 else 0
        batch, encoded = fixed.get(Role.BATCH, Step.batch), fixed.get(Role.ENCODED, Step.encoded)
        return Step(batch, past, new, encoded, self.window)

    def has_positions(self, name: str) -> bool:
        return not {Role.PAST, Role.CAPACITY}.isdisjoint(self.inputs[name].roles)

    def unexplained(self) -> list[str]:
        """The inputs with an open size, after the first, that is none of a step's. It is taken as 1."""
        return [
            name
            for name, each in self.inputs.items()
            if (None, None) in zip(each.roles[1:], each.sizes[1:], strict=True)
        ]

    def shape(self, name: str, step: Step) -> list[int]:
        each = self.inputs[name]
        return [
            size if size is not None else getattr(step, role.value) if role else 1
            for role, size in zip(each.roles, each.sizes, strict=True)
        ]

    def dtype(self, name: str) -> np.dtype[Any]:
        return _native.dtype_named(self.inputs[name].element)

    def make_up(self, name: str, step: Step, generator: np.random.Generator) -> NDArray[Any]:
        each, shape = self.inputs[name], self.shape(name, step)
        values: Any = 1
        if name in self.caches or not (each.element == "bool" or "int" in each.element or "mask" in name):
            values = generator.random(shape, np.float32)
        elif name == self.tokens and self.vocabulary:
            values = generator.integers(self.vocabulary, size=shape)
        elif each.roles[-1:] == [Role.TOTAL]:
            values = np.arange(shape[-1]) < step.total
        elif each.roles[-1:] == [Role.NEW] and "position" in name:
            values = step.past + np.arange(shape[-1])
        elif "type" in name:
            values = 0
        elif "cache" in name and each.element == "bool":
            values = step.past > 0
        elif re.search(r"seq\w*len", name):
            values = step.past if "past" in name else step.total if "total" in name else step.total - 1
        made = np.empty(shape, self.dtype(name))
        made[...] = values
        return made


def _key(name: str, kind: str) -> str | None:
    """What a past and its present have in common."""
    found = _CACHE.fullmatch(name)
    return f"cache{found[2]}" if found and found[1] == kind and "len" not in found[2] else None


def _size(axis: int | str | None) -> int | None:
    return axis if isinstance(axis, int) and axis >= 0 else None


def _contradict(one: Sequence[int | str | None], other: Sequence[int | str | None]) -> bool:
    pairs = zip(map(_size, one), map(_size, other), strict=False)
    return any(None not in (a, b) and a != b for a, b in pairs)


def _is_encoders(name: str) -> bool:
    return "encoder" in name or "cross" in name


def _cache_roles(
    name: str, shape: Sequence[int | str | None], has_open_batch: bool, usual: Role
) -> list[Role | None]:
    roles: list[Role | None] = [None] * len(shape)
    open_axes = [axis for axis, size in enumerate(shape) if _size(size) is None]
    if open_axes and has_open_batch:
        roles[open_axes.pop(0)] = Role.BATCH
    # A recurrent state has no length.
    if open_axes:
        length = next(
            (axis for axis in open_axes if re.search("seq|past|len", str(shape[axis]))), open_axes[0]
        )
        slides = "sliding" in str(shape[length])
        roles[length] = Role.ENCODED if _is_encoders(name) else Role.CAPACITY if slides else usual
    return roles


def _roles(name: str, rank: int, tokens: str) -> list[Role | None]:
    roles: list[Role | None] = []
    if _is_encoders(name) or (tokens == "decoder_input_ids" and name in ("input_ids", "attention_mask")):
        roles = [Role.BATCH, Role.ENCODED]
    elif name in _TOKEN_NAMES or name == "token_type_ids":
        roles = [Role.BATCH, Role.NEW]
    elif "position" in name:
        roles = [*[None] * rank, Role.BATCH, Role.NEW][-rank:]
    elif "mask" in name:
        roles = [Role.BATCH, None, Role.NEW, Role.TOTAL] if rank == 4 else [Role.BATCH, Role.TOTAL]
    elif name == "seqlens_k":
        roles = [Role.BATCH]
    return [*roles, *[None] * rank][:rank]
