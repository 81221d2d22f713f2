"""Scoped registration: a provider for some models, whatever their sessions ask for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, final

from sardonyx import _native
from sardonyx._providers import as_entries


@final
class Registration:
    """Holds until `undo`, or the end of a `with` block. Dropping it does not undo it."""

    def __init__(self, handle: _native.Registration) -> None:
        self._handle = handle

    def undo(self) -> None:
        """Sessions that exist keep the provider. A second call does nothing."""
        self._handle.undo()

    def __enter__(self) -> Registration:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.undo()


class PluginContext:
    """What a plugin's `register(ctx)` is given."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._made: list[Registration] = []

    def register_onnx_provider(
        self,
        name: str,
        options: Mapping[Any, Any] | None = None,
        *,
        only_models: str | Iterable[str] | None = None,
        exclude_models: str | Iterable[str] | None = None,
        position: Literal["before_cpu", "before_cuda"] = "before_cpu",
        needs_static_shapes: bool = False,
        session_config_entries: Mapping[str, str] | None = None,
    ) -> Registration:
        """Adds a provider to the sessions created from now on whose label is in scope.

        `exclude_models` wins over `only_models`. `before_cuda` puts the provider first. With
        `needs_static_shapes` it joins only where overrides fix every dimension of the inputs. The entries
        apply where the provider ends up in the session, and the session's own entries win.
        """
        if not isinstance(name, str):
            raise TypeError(f"A provider's name is a string; got {name!r}.")
        if position not in ("before_cpu", "before_cuda"):
            raise ValueError(
                f"position is 'before_cpu' or 'before_cuda', which means first; got {position!r}."
            )
        handle = _native.Registration(
            name,
            as_entries(options or {}),
            None if only_models is None else _labels(only_models, "only_models"),
            _labels(exclude_models or (), "exclude_models"),
            position == "before_cuda",
            bool(needs_static_shapes),
            as_entries(session_config_entries or {}),
            self._origin,
        )
        registration = Registration(handle)
        if self._origin:
            self._made.append(registration)
        return registration


def _labels(given: str | Iterable[str], argument: str) -> list[str]:
    labels = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(label, str) for label in labels):
        raise TypeError(f"{argument} takes one label or a list of them, as strings; got {given!r}.")
    return labels


register_onnx_provider = PluginContext("").register_onnx_provider
