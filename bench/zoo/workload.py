"""What the zoo knows about one model and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

GROUPS = {
    "core": "the four models that every change must keep right and fast",
    "headline": "the models that are most widely deployed",
    "breadth": "other architectures and variants, which show that the speed is general",
    "padded": "batches of texts of unequal length, where much of the work need not be done",
    "coverage": "models that between them use the operators found in real files",
}
CORE = frozenset({"core"})
HEADLINE = frozenset({"headline"})
BREADTH = frozenset({"breadth"})
PADDED = frozenset({"padded"})
COVERAGE = frozenset({"coverage"})

FLOAT32_TOLERANCE = 1e-4


class Source(Protocol):
    """A file that can be brought into the cache."""

    @property
    def needs_export(self) -> bool: ...

    def path(self) -> Path: ...


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    groups: frozenset[str]
    source: Source
    make_feeds: Callable[[], list[Feed]]
    tolerance: float = FLOAT32_TOLERANCE
    """The largest acceptable difference from ONNX Runtime, as a share of the largest output."""
    tolerance_reason: str = ""
    oracle: Source | None = None
    """What ONNX Runtime runs in the tests, where its result on the model itself hangs on its own rounding."""
    skips_padding: bool = False
    """Whether the benchmark opts in to `session.skip_padding`, and compares the unpadded tokens alone."""

    def __post_init__(self) -> None:
        if unknown := self.groups - GROUPS.keys():
            raise ValueError(f"{self.name}: unknown groups {sorted(unknown)}")
        if self.tolerance != FLOAT32_TOLERANCE and not self.tolerance_reason:
            raise ValueError(f"{self.name}: a tolerance of {self.tolerance} needs a reason")

    @property
    def needs_export(self) -> bool:
        """Whether making the model needs the PyTorch environment."""
        return self.source.needs_export

    def model(self) -> Path:
        """The model's file, downloaded or exported on first use."""
        return self.source.path()

    def feeds(self) -> list[Feed]:
        """The inputs that a benchmark cycles through: usually one, several where sizes change."""
        return self.make_feeds()
