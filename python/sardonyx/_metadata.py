"""What a model says of itself."""

from collections.abc import Sequence
from dataclasses import dataclass


class NodeArg:
    """An input or output of a model."""

    __slots__ = ("_name", "_shape", "_type")

    def __init__(self, name: str, type: str, shape: Sequence[int | str | None] | None) -> None:  # noqa: A002
        self._name = name
        self._type = type
        self._shape = tuple(shape or ()) if "seq(" not in type and "map(" not in type else ()

    @property
    def name(self) -> str:
        return self._name

    @property
    def type(self) -> str:
        """In ONNX's notation, such as `tensor(float)`."""
        return self._type

    @property
    def shape(self) -> list[int | str | None]:
        """A size, a name or None for each axis. Empty for an unknown rank, a sequence or a map."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape!r})"


@dataclass
class ModelMetadata:
    """The descriptive fields of a model's file."""

    producer_name: str
    producer_version: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]
