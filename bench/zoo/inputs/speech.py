"""Recorded speech: the thirty-second telephone call that pyannote.audio ships as its sample."""

import wave

import numpy as np
from numpy.typing import NDArray

from zoo.wheels import PYANNOTE_AUDIO
from zoo.workload import Feed

RECORDED_RATE = 16_000
FIRST_WORD_SECONDS = 6.7
MID_SENTENCE_SECONDS = 12.0


def recording(rate: int = RECORDED_RATE) -> NDArray[np.float32]:
    """The call at 16 kHz or a whole fraction of it. Telephone speech needs no filter to reach 8 kHz."""
    with wave.open(str(PYANNOTE_AUDIO.file("pyannote/audio/sample/sample.wav").path())) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return np.asarray(samples[:: RECORDED_RATE // rate] / 32768, np.float32)


def silero_chunks(rate: int = RECORDED_RATE) -> NDArray[np.float32]:
    """A row for every 32 ms, each led by the last 4 ms of the one before, as the silero-vad package does."""
    step, context = rate * 32 // 1000, rate * 4 // 1000
    samples = np.pad(recording(rate), (context, 0))
    return np.lib.stride_tricks.sliding_window_view(samples, context + step)[::step].copy()


def silero_feed(chunks: NDArray[np.float32], rate: int = RECORDED_RATE) -> Feed:
    """The first call of as many streams as `chunks` has rows."""
    state = np.zeros((2, len(chunks), 128), np.float32)
    return {"input": chunks, "state": state, "sr": np.array(rate, np.int64)}


def silero_spoken_chunk() -> Feed:
    index = int(MID_SENTENCE_SECONDS / 0.032)
    return silero_feed(silero_chunks()[index : index + 1].copy())
