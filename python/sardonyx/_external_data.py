"""Finds a model's external data files."""

import mmap
import re
from pathlib import Path, PurePosixPath

from sardonyx.capi.onnxruntime_pybind11_state import InvalidGraph

# A TensorProto's external_data entry up to its value, whose length follows as a varint of one or two bytes.
_LOCATION_KEY = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_EXTERNAL_DATA_TAG = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")


def external_data_files(model: Path) -> list[PurePosixPath]:
    """The files that hold a model's tensors, relative to its folder.

    Searching the bytes finds them in subgraphs and functions alike, with no need for the onnx package.
    """
    if not model.stat().st_size:
        return []
    locations = set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for key in _LOCATION_KEY.finditer(content):
            if _EXTERNAL_DATA_TAG.search(content[max(key.start() - 3, 0) : key.start()]):
                length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(key[1]))
                locations.add(PurePosixPath(content[key.end() : key.end() + length].decode(errors="replace")))
    for location in locations:
        if location.is_absolute() or ".." in location.parts:
            raise InvalidGraph(f"The model's external data, '{location}', must be inside the model's folder.")
    return sorted(locations)
