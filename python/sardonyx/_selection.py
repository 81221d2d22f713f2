"""The part of `SessionOptions` that chooses providers."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from sardonyx import _native
from sardonyx._devices import OrtEpDevice
from sardonyx._providers import as_entries

Delegate: TypeAlias = Callable[
    [list[OrtEpDevice], dict[str, str], dict[str, str], int], Sequence[OrtEpDevice]
]

_STRICT_KEY = "session.disable_cpu_ep_fallback"


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    """A preference: whatever the chosen device cannot run goes to the CPU, and is logged."""

    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class _Selector:
    """A delegate in the form that the engine calls."""

    def __init__(self, delegate: Delegate) -> None:
        self._delegate = delegate

    def __call__(
        self, offered: list[_native.ProviderDevice], metadata: dict[str, str], most: int
    ) -> list[int]:
        devices = [OrtEpDevice(fields) for fields in offered]
        chosen = self._delegate(list(devices), metadata, {}, most)
        if not isinstance(chosen, Sequence) or not all(device in devices for device in chosen):
            raise TypeError(
                f"A selection delegate returns a list of the devices it was given; got {chosen!r}."
            )
        return [devices.index(device) for device in chosen]

    def __deepcopy__(self, _memo: object) -> _Selector:
        # A session copies its options, but must call the caller's own object.
        return self


class ProviderSelection:
    """Providers given to the session win over those added here, and those over a policy or a delegate."""

    _config: dict[str, str]
    _added_providers: tuple[tuple[str, dict[str, str], list[OrtEpDevice]], ...] = ()
    _policy: OrtExecutionProviderDevicePolicy | _Selector | None = None

    @property
    def disable_cpu_ep_fallback(self) -> bool:
        """Makes it an error for the CPU to take over, even where it is listed."""
        return self._config.get(_STRICT_KEY) == "1"

    @disable_cpu_ep_fallback.setter
    def disable_cpu_ep_fallback(self, strict: bool) -> None:
        if isinstance(strict, str):
            raise TypeError(f"disable_cpu_ep_fallback must be of type bool; got {strict!r}.")
        self._config[_STRICT_KEY] = "1" if strict else "0"

    def add_provider(self, name: str, options: Mapping[Any, Any], /) -> None:
        """Lists a provider after those added so far."""
        if not isinstance(name, str):
            raise TypeError(f"A provider's name is a string; got {name!r}.")
        self._added_providers += ((name, as_entries(options), []),)

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[Any, Any], /) -> None:
        """Lists the provider of these devices from `get_ep_devices`, which must all be its own."""
        if not isinstance(devices, Sequence) or not all(isinstance(each, OrtEpDevice) for each in devices):
            raise TypeError(f"devices must be a list of what get_ep_devices() returns; got {devices!r}.")
        if len(names := {device.ep_name for device in devices}) != 1:
            raise RuntimeError(f"The devices must be of exactly one provider; got those of {sorted(names)}.")
        self._added_providers += ((devices[0].ep_name, as_entries(options), list(devices)),)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Lets Sardonyx choose the device. It replaces an earlier policy or delegate."""
        self._policy = OrtExecutionProviderDevicePolicy(policy)

    def set_provider_selection_policy_delegate(self, delegate: Delegate, /) -> None:
        """`delegate(devices, model_metadata, runtime_metadata, max_selections)` returns those to use."""
        if not callable(delegate):
            raise TypeError(f"A selection delegate is a function; got {delegate!r}.")
        self._policy = _Selector(delegate)

    def has_providers(self) -> bool:
        """Whether a provider, a policy or a delegate has been set."""
        return bool(self._added_providers) or self._policy is not None


def select_providers(
    engine: _native.Options, selection: ProviderSelection, listed: Mapping[str, dict[str, str]]
) -> None:
    """`listed` are the providers that the session was given."""
    for name, entries in listed.items():
        engine.add_provider(name, entries)
    for name, entries, devices in () if listed else selection._added_providers:
        engine.add_provider(name, entries, [device._fields for device in devices])
    if isinstance(selection._policy, _Selector):
        engine.set_device_selector(selection._policy)
    elif selection._policy is not None:
        engine.set_device_policy(int(selection._policy))
