"""Kokoro's vocoder takes the STFT phase of a harmonic source, which rounding can turn by a whole cycle.

Two correct runtimes therefore make the same sound from different samples.
"""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

from zoo.inputs import phonemes

pytestmark = pytest.mark.heavy

SOURCE_SPECTRUM = "/decoder/decoder/generator/Concat_3_output_0"
SENTENCES = (phonemes.QUICK_BROWN_FOX, phonemes.HELLO_WORLD)


def band_levels(waveform):
    """The amplitude in each of 32 bands, for every 43 ms."""
    frames = np.lib.stride_tricks.sliding_window_view(waveform[0], 1024)[::512]
    spectra = np.fft.rfft(frames * np.hanning(1024))[:, 1:]
    return {"levels": np.linalg.norm(spectra.reshape(len(frames), 32, -1), axis=-1)}


def test_spectra_agree(load):
    model = load("kokoro", tolerance=0.06)
    for feed in map(phonemes.kokoro_feed, SENTENCES):
        (actual,), (expected,) = model.session.run(None, feed), model.reference.run(None, feed)
        assert actual.shape == expected.shape
        model.compare(band_levels(actual), band_levels(expected))


def test_samples_agree_given_the_same_source_spectrum(load, tmp_path):
    edited = onnx.load(phonemes.KOKORO.path())
    graph = edited.graph
    spectrum = onnx.helper.make_tensor_value_info(SOURCE_SPECTRUM, onnx.TensorProto.FLOAT, [1, 22, "frames"])

    graph.output.append(spectrum)
    probe = onnxruntime.InferenceSession(edited.SerializeToString())
    feeds = [phonemes.kokoro_feed(sentence) for sentence in SENTENCES]
    for feed in feeds:
        (feed[SOURCE_SPECTRUM],) = probe.run([SOURCE_SPECTRUM], feed)

    graph.output.pop()
    graph.node.remove(next(node for node in graph.node if SOURCE_SPECTRUM in node.output))
    graph.input.append(spectrum)
    path = tmp_path / "kokoro.onnx"
    onnx.save(edited, path)
    model = load("kokoro", source=SimpleNamespace(path=lambda: path), oracle=None, tolerance=1e-4)
    path.unlink()
    for feed in feeds:
        model.check(feed)
