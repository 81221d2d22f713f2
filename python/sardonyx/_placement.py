"""Where a session's nodes run."""

from collections.abc import Iterable
from typing import NamedTuple


class NodePlacement(NamedTuple):
    """Where one node of the optimised graph runs, and why."""

    name: str
    op_type: str
    provider: str
    reason: str
    domain: str
    #: Empty in the main graph; else the way to the node, such as "loop/body".
    subgraph: str
    #: Nodes of one number run as one piece on their provider. The CPU's nodes are partition 0.
    partition: int


class OrtEpAssignedNode(NamedTuple):
    name: str
    domain: str
    op_type: str


class OrtEpAssignedSubgraph:
    """The nodes of one partition."""

    def __init__(self, ep_name: str) -> None:
        self.ep_name = ep_name
        self._nodes: list[OrtEpAssignedNode] = []

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        return self._nodes


def assigned_subgraphs(rows: Iterable[NodePlacement]) -> list[OrtEpAssignedSubgraph]:
    partitions: dict[int, OrtEpAssignedSubgraph] = {}
    for row in rows:
        partition = partitions.setdefault(row.partition, OrtEpAssignedSubgraph(row.provider))
        partition.get_nodes().append(OrtEpAssignedNode(row.name, row.domain, row.op_type))
    return list(partitions.values())
