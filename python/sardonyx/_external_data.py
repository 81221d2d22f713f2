"""Finds a model's external data files."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from sardonyx.capi.onnxruntime_pybind11_state import InvalidGraph

# A TensorProto's external_data entry up to its value, whose length follows as a varint of one or two bytes.
_LOCATION_KEY = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_EXTERNAL_DATA_TAG = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")
_LONGEST_ENTRY = 1 << 15
_PIECE = 1 << 22


def external_data_files(model: Path) -> list[PurePosixPath]:
    """The files that hold a model's tensors, relative to its folder.

    Searching the bytes finds them in subgraphs and functions alike, with no need for the onnx package.
    """
    locations = {PurePosixPath(location.decode(errors="replace")) for location in _locations_in(model)}
    for location in locations:
        if Path(location).anchor or ".." in Path(location).parts:  # As this system would read it.
            raise InvalidGraph(f"The model's external data, '{location}', must be inside the model's folder.")
    return sorted(locations)


def _locations_in(model: Path) -> Iterator[bytes]:
    """Reads piece by piece, since a mapped file that is truncated would kill the process."""
    with model.open("rb") as file:
        content = b""
        while piece := file.read(_PIECE):
            content = content[-_LONGEST_ENTRY:] + piece
            for key in _LOCATION_KEY.finditer(content):
                end = key.end() + sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(key[1]))
                if end <= len(content) and _EXTERNAL_DATA_TAG.search(
                    content[max(key.start() - 3, 0) : key.start()]
                ):
                    yield content[key.end() : end]
