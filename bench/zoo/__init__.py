"""Real models with real inputs, shared by the benchmarks and the model tests.

Models are downloaded or exported on first use into `$SARDONYX_CACHE` (by default `~/.cache/sardonyx`).
`python -m zoo --list` names them; delete a cached file to have it made again.
"""

from zoo.catalog import WORKLOADS
from zoo.workload import GROUPS, Feed, Workload

__all__ = ["GROUPS", "WORKLOADS", "Feed", "Workload"]
