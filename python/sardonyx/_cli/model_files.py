"""Finds a model's file and its external data, on disk or on the Hugging Face Hub."""

import mmap
import os
import re
from pathlib import Path, PurePosixPath

from sardonyx._cli.arguments import require_package
from sardonyx._cli.terminal import CommandError

# A TensorProto's external_data entry up to its value, whose length follows as a varint of one or two bytes.
_LOCATION_KEY = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_EXTERNAL_DATA_TAG = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")


def locate_model(model: str) -> Path:
    if not model.startswith("hf:"):
        return Path(model)
    parts = model.removeprefix("hf:").split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise CommandError(
            f"'{model}' must have the form hf:OWNER/REPO/FILE, "
            "as in hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx."
        )
    require_package("huggingface_hub", "A model from the Hub")
    repository, file = "/".join(parts[:2]), PurePosixPath(parts[2])
    path = _download(repository, file)
    for location in external_data_files(path):
        _download(repository, file.parent / location)
    return path


def _download(repository: str, file: PurePosixPath) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, str(file)))
    except Exception as error:  # noqa: BLE001
        cause = " ".join(str(error).split())
        raise CommandError(f"Cannot get {file} from {repository} on the Hugging Face Hub: {cause}") from None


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
            raise CommandError(f"The model's external data, '{location}', must be inside the model's folder.")
    return sorted(locations)
