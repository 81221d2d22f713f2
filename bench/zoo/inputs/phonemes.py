"""Sentences for the speech synthesisers, spelled in IPA so that no phonemiser is needed."""

import json

import numpy as np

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
    """The voice is a seeded random style vector, so that the model is the only large download."""
    vocabulary = json.loads(HubFile(KOKORO.repository, "tokenizer.json").path().read_bytes())["model"][
        "vocab"
    ]
    return {
        "input_ids": np.array([[vocabulary[symbol] for symbol in f"${phonemes}$"]], np.int64),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
