"""Sentences for the speech synthesisers, spelled in IPA so that no phonemiser is needed."""

import json
from pathlib import Path

import numpy as np

from zoo.cache import cached
from zoo.hub import HubFile
from zoo.workload import Feed

PIPER = HubFile("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
KOKORO = HubFile("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")

HELLO_WORLD = "həlˈoʊ wˈɜːld."  # noqa: RUF001
QUICK_BROWN_FOX = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001


def piper_feed(phonemes: str, length_scale: float = 1.0) -> Feed:
    """Both noise scales are zero, so that the result does not depend on a random generator."""
    config = json.loads(HubFile(PIPER.repository, f"{PIPER.name}.json").path().read_bytes())
    symbols = "_".join(f"^{phonemes}$")
    ids = [number for symbol in symbols for number in config["phoneme_id_map"][symbol]]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, length_scale, 0], np.float32),
    }


def kokoro_feed(phonemes: str) -> Feed:
    vocabulary = json.loads(HubFile(KOKORO.repository, "tokenizer.json").path().read_bytes())["model"][
        "vocab"
    ]
    return {
        "input_ids": np.array([[vocabulary[symbol] for symbol in f"${phonemes}$"]], np.int64),
        "style": np.load(cached("feeds/kokoro-voice.npy", _write_average_voice)),
        "speed": np.ones(1, np.float32),
    }


def _write_average_voice(path: Path) -> None:
    """Estimates Kokoro's average style vector from its weights, as not every mirror has the voice files.

    Training moves a layer's weights along its bias times its mean input, so the layers that read the style
    reveal that mean. The result speaks clearly, where a zero or random style makes only noise.
    """
    import onnx

    graph = onnx.load(KOKORO.path()).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    halves = []
    for style in ("/decoder/Slice_output_0", "/encoder/Slice_output_0"):
        readers = [node.input for node in graph.node if node.op_type == "Gemm" and node.input[0] == style]
        direction = np.sum([constants[bias] @ constants[weights] for _, weights, bias in readers], axis=0)
        halves.append(0.1 * direction / direction.std())
    np.save(path, np.hstack(halves, dtype=np.float32)[None])
