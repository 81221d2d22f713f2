"""Finds a model's file and its external data, on disk or on the Hugging Face Hub."""

import os
from pathlib import Path, PurePosixPath

from sardonyx._cli.arguments import require_package
from sardonyx._cli.terminal import CommandError
from sardonyx._external_data import external_data_files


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


def is_ort_format(model: Path) -> bool:
    with model.open("rb") as file:
        start = file.read(8)
    # An ONNX file has its producer's name in that place, after the IR version.
    return start[4:] == b"ORTM" and (start[0], start[2]) != (0x08, 0x12)


def _download(repository: str, file: PurePosixPath) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, str(file)))
    except Exception as error:  # noqa: BLE001
        cause = " ".join(str(error).split())
        raise CommandError(f"Cannot get {file} from {repository} on the Hugging Face Hub: {cause}") from None
