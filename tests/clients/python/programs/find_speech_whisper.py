import sys

import numpy as np
from faster_whisper.vad import get_speech_timestamps, get_vad_model
from reporting import report


def work():
    audio = np.load(sys.argv[1])
    spans = [[span["start"], span["end"]] for span in get_speech_timestamps(audio)]
    return {"spans": spans, "probabilities": get_vad_model()(audio[: len(audio) // 512 * 512])}


report(work)
