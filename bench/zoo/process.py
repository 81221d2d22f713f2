"""Running the programs that fill the cache."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from zoo.cache import ZooError

LINES_SHOWN_ON_FAILURE = 30


def run_step(doing: str, command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> None:
    """Announces a slow step and runs it, showing the program's own output only if it fails."""
    print(f"{doing} ...", file=sys.stderr, flush=True)
    result = subprocess.run(
        command,
        env={**os.environ, **(variables or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        tail = "\n".join(result.stdout.splitlines()[-LINES_SHOWN_ON_FAILURE:])
        raise ZooError(f"{doing} failed with status {result.returncode}:\n{tail}")
