"""The ways that programs write a list of execution providers."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any] | None]


def provider_choices(
    providers: Providers | None, provider_options: ProviderOptions | None
) -> dict[str, dict[str, str]]:
    """Each provider's options by its name, in order of preference."""
    if not providers:
        return {}
    entries: list[Any] = [providers] if isinstance(providers, str) else list(providers)
    if provider_options:
        if isinstance(provider_options, Mapping) or len(provider_options) != len(entries):
            raise ValueError("provider_options must be a list with one dict for each of the providers.")
        entries = [(name, options or {}) for name, options in zip(entries, provider_options, strict=True)]

    choices: dict[str, dict[str, str]] = {}
    for entry in entries:
        match entry:
            case str(name):
                choices.setdefault(name, {})
            case (str(name), Mapping() as options):
                choices.setdefault(name, as_entries(options))
            case _:
                raise ValueError(
                    "A provider is a name or a (name, options) pair, and pairs do not go with "
                    f"provider_options; got {entry!r}."
                )
    return choices


def as_entries(options: Mapping[Any, Any]) -> dict[str, str]:
    if not isinstance(options, Mapping):
        raise TypeError(f"Options and entries are given as a dict; got {options!r}.")
    return {str(key): str(value) for key, value in options.items()}
