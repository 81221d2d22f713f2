"""Real models with real inputs, shared by the benchmarks and the model tests.

Models are downloaded or exported on first use into `$SARDONYX_CACHE` (by default `~/.cache/sardonyx`).
`python -m zoo --list` names them; delete a cached file to have it made again.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["GROUPS", "WORKLOADS", "Feed", "Workload"]

if TYPE_CHECKING:
    from zoo.catalog import WORKLOADS
    from zoo.workload import GROUPS, Feed, Workload
else:
    # These need NumPy and Pillow, which the build's tools lack when they take only the cache.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'zoo' has no attribute '{name}'")
        return getattr(import_module("zoo.catalog" if name == "WORKLOADS" else "zoo.workload"), name)
