"""Recorded speech: the thirty-second telephone call that pyannote.audio ships as its sample."""

import wave

import numpy as np
from numpy.typing import NDArray

from zoo.wheels import PYANNOTE_AUDIO
from zoo.workload import Feed

RECORDED_RATE = 16_000
FIRST_WORD_SECONDS = 6.7
CHUNK_SECONDS = 0.032
MID_SENTENCE_SECONDS = 12.0


def recording(rate: int = RECORDED_RATE) -> NDArray[np.float32]:
    """The call at 16 kHz or a whole fraction of it. Telephone speech needs no filter to reach 8 kHz."""
    with wave.open(str(PYANNOTE_AUDIO.file("pyannote/audio/sample/sample.wav").path())) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return np.asarray(samples[:: RECORDED_RATE // rate] / 32768, np.float32)


def silero_chunks(rate: int = RECORDED_RATE) -> NDArray[np.float32]:
    """A row for every 32 ms, each led by the last 4 ms of the one before, as the silero-vad package does."""
    step, context = round(rate * CHUNK_SECONDS), rate * 4 // 1000
    samples = np.pad(recording(rate), (context, 0))
    return np.lib.stride_tricks.sliding_window_view(samples, context + step)[::step].copy()


def silero_feed(chunks: NDArray[np.float32], rate: int = RECORDED_RATE) -> Feed:
    """The first call of as many streams as `chunks` has rows."""
    state = np.zeros((2, len(chunks), 128), np.float32)
    return {"input": chunks, "state": state, "sr": np.array(rate, np.int64)}


def silero_spoken_chunk() -> Feed:
    index = int(MID_SENTENCE_SECONDS / CHUNK_SECONDS)
    return silero_feed(silero_chunks()[index : index + 1].copy())


def silero_sequence_feed() -> Feed:
    """The whole call at once, for the variant of Silero that runs its LSTM along the chunks."""
    return {"input": silero_chunks(), **{name: np.zeros((1, 1, 128), np.float32) for name in ("h", "c")}}


def spoken_seconds(seconds: float) -> NDArray[np.float32]:
    """From the first word on."""
    return recording()[int(FIRST_WORD_SECONDS * RECORDED_RATE) :][: int(seconds * RECORDED_RATE)]


def wav2vec2_feed(samples: NDArray[np.float32]) -> Feed:
    return {"input_values": ((samples - samples.mean()) / samples.std())[None]}


def clap_feed(samples: NDArray[np.float32]) -> Feed:
    """64 bands in decibels, for every 10 ms."""
    return {"input_features": np.ascontiguousarray(10 * _log_mel(samples, 64).T, np.float32)[None, None]}


def whisper_features(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Whisper's log-mel spectrogram of at most thirty seconds at 16 kHz, as a batch of one."""
    level = _log_mel(np.pad(samples, (0, 30 * RECORDED_RATE - len(samples))), 80)[:, :-1]
    return np.asarray((np.maximum(level, level.max() - 8) + 4) / 4, np.float32)[None]


def _log_mel(samples: NDArray[np.float32], bands: int) -> NDArray[np.float64]:
    window, hop = 400, 160
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, window // 2, "reflect"), window)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1])) ** 2
    return np.asarray(np.log10(np.maximum(_mel_filters(bands, power.shape[1]) @ power.T, 1e-10)))


def _mel_filters(bands: int, bins: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mel), then logarithmic."""
    nyquist, growth = RECORDED_RATE / 2, np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(nyquist / 1000) / growth, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * growth))
    hertz = np.linspace(0, nyquist, bins)
    triangles = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, edge, [0, 2 / (edge[2] - edge[0]), 0]) for edge in triangles])
