"""Finds where in a graph a fault starts, looking at few values."""

from collections.abc import Callable, Mapping, Sequence


def first_faulty(start: str, parents: Mapping[str, Sequence[str]], is_faulty: Callable[[str], bool]) -> str:
    """Gives a faulty value, `start` or one it depends on, whose own parents are all sound.

    `parents` has the computed values in the order of their computation, each with those it is computed from.
    """
    culprit = start
    sound: set[str] = set()
    presumed_sound: set[str] = set()
    while True:
        ancestors = _ancestors(culprit, parents)
        suspects = [name for name in parents if name in ancestors and name not in presumed_sound]
        # A sound value may hide a faulty ancestor, as Relu does, so the culprit's parents are never presumed.
        suspects = suspects or [name for name in parents[culprit] if name in parents and name not in sound]
        if not suspects:
            return culprit
        probe = suspects[len(suspects) // 2]
        if not is_faulty(probe):
            sound.add(probe)
            presumed_sound |= {probe} | _ancestors(probe, parents)
            continue
        if probe in presumed_sound:
            presumed_sound = set(sound)
        culprit = probe


def _ancestors(name: str, parents: Mapping[str, Sequence[str]]) -> set[str]:
    found: set[str] = set()
    waiting = [name]
    while waiting:
        for parent in parents[waiting.pop()]:
            if parent in parents and parent not in found:
                found.add(parent)
                waiting.append(parent)
    return found
