import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from zoo.catalog.audio import WORKLOADS
from zoo.hub import HubFile
from zoo.inputs import speech
from zoo.inputs.phonemes import HELLO_WORLD, PIPER, QUICK_BROWN_FOX

pytestmark = pytest.mark.heavy

VERSION = "2.0.4"
PROGRAM = Path(__file__).with_name("sherpa_speech.py")
WORKLOAD = {workload.name: workload for workload in WORKLOADS}


@pytest.fixture(scope="module")
def python(client_python):
    return client_python("sherpa-onnx", f"sherpa-onnx=={VERSION}", "numpy")


def write_voice(folder):
    """A Piper voice as sherpa-onnx takes it: settings in the model's metadata, and a list of tokens."""
    config = json.loads(HubFile(PIPER.repository, f"{PIPER.name}.json").path().read_bytes())
    model = onnx.load(PIPER.path())
    settings = {
        "model_type": "vits",
        "comment": "piper",
        "language": "English",
        "voice": config["espeak"]["voice"],
        "has_espeak": "1",
        "n_speakers": "1",
        "sample_rate": str(config["audio"]["sample_rate"]),
    }
    onnx.helper.set_model_props(model, settings)
    onnx.save(model, folder / "voice.onnx")
    tokens = [f"{symbol} {ids[0]}\n" for symbol, ids in config["phoneme_id_map"].items()]
    (folder / "tokens.txt").write_text("".join(tokens), encoding="utf-8")


def test_finds_speech(compare, python, tmp_path):
    np.save(tmp_path / "call.npy", speech.recording())
    command = [python, PROGRAM, "find_speech", WORKLOAD["silero-vad"].model(), "call.npy"]
    segments = compare("sherpa-onnx, Silero VAD", VERSION, command)["segments"]
    assert segments[0][0] / speech.RECORDED_RATE == pytest.approx(speech.FIRST_WORD_SECONDS, abs=1)


def test_speaks(compare, python, client_folder):
    voice = client_folder("sherpa-voice", [PIPER.name], write_voice)
    command = [python, PROGRAM, "speak", voice, QUICK_BROWN_FOX, HELLO_WORLD]
    samples = compare("sherpa-onnx, Piper", VERSION, command, tolerance=WORKLOAD["piper"].tolerance)[
        "samples"
    ]
    assert np.abs(samples).max() > 0.1
