"""The variables under which an unchanged program runs on Sardonyx, or is observed."""

import os
from collections.abc import Mapping
from pathlib import Path

from sardonyx._cli.terminal import CommandError
from sardonyx._system.programs import observing_variables, redirecting_variables

_PACKAGE = Path(__file__).absolute().parents[1]


def _first_on_python_path(name: str, environment: Mapping[str, str]) -> dict[str, str]:
    folder = str(_PACKAGE / name)
    if os.pathsep in folder:
        raise CommandError(
            f"Sardonyx is installed in {_PACKAGE}, and PYTHONPATH cannot hold a path with "
            f"'{os.pathsep}' in it. Install it elsewhere."
        )
    inherited = environment.get("PYTHONPATH")
    others = [entry for entry in inherited.split(os.pathsep) if entry != folder] if inherited else []
    return {**environment, "PYTHONPATH": os.pathsep.join([folder, *others])}


def on_sardonyx(journal: Path | None = None) -> dict[str, str]:
    environment = _first_on_python_path("_stand_in", os.environ)
    environment |= redirecting_variables(os.environ, is_observed=journal is not None)
    environment.pop("SARDONYX_KEEP_RUNTIME", None)
    return _observed(environment, journal) if journal else environment


def on_its_own_runtime(journal: Path) -> dict[str, str]:
    return _observed({**os.environ, **observing_variables(os.environ), "SARDONYX_KEEP_RUNTIME": "1"}, journal)


def _observed(environment: Mapping[str, str], journal: Path) -> dict[str, str]:
    return _first_on_python_path("_observer", environment) | {"SARDONYX_JOURNAL": str(journal)}
