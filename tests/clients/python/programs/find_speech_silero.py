import sys

import numpy as np
import torch
from reporting import report
from silero_vad import get_speech_timestamps, load_silero_vad


def work():
    model, audio = load_silero_vad(onnx=True), torch.from_numpy(np.load(sys.argv[1]))
    spans = [[span["start"], span["end"]] for span in get_speech_timestamps(audio, model)]
    return {"spans": spans, "probabilities": model.audio_forward(audio, 16000)}


report(work)
