"""Files of several types, and the features that magika reads from them."""

from collections.abc import Iterable

import numpy as np

from zoo.wheels import MAGIKA, PYANNOTE_AUDIO, SILERO_VAD
from zoo.workload import Feed

MAGIKA_CONFIG = MAGIKA.file("magika/models/standard_v3_3/config.min.json")

# Keyed by magika's name for the type.
SAMPLES = {
    "python": MAGIKA.file("magika/magika.py"),
    "json": MAGIKA.file("magika/config/content_types_kb.min.json"),
    "wav": PYANNOTE_AUDIO.file("pyannote/audio/sample/sample.wav"),
    "onnx": SILERO_VAD.file("silero_vad/data/silero_vad.onnx"),
}

BLOCK_SIZE = 4096
BYTES_FROM_EACH_END = 1024
PADDING_TOKEN = 256


def sample(label: str) -> bytes:
    return SAMPLES[label].path().read_bytes()


def magika_feed(contents: Iterable[bytes]) -> Feed:
    """Each file's first and last bytes without the white space around them, padded in the middle."""
    rows = []
    for content in contents:
        head = content[:BLOCK_SIZE].lstrip()[:BYTES_FROM_EACH_END]
        tail = content[-BLOCK_SIZE:].rstrip()[-BYTES_FROM_EACH_END:]
        padding = [PADDING_TOKEN] * (2 * BYTES_FROM_EACH_END - len(head) - len(tail))
        rows.append([*head, *padding, *tail])
    return {"bytes": np.array(rows, np.int32)}
