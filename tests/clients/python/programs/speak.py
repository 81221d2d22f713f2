import sys

import numpy as np
from piper import PiperVoice, SynthesisConfig
from reporting import report


def work():
    # Without noise, since the runtimes draw different random numbers.
    chunks = PiperVoice.load(sys.argv[1]).synthesize(
        sys.argv[2], SynthesisConfig(noise_scale=0, noise_w_scale=0)
    )
    return {"samples": np.concatenate([chunk.audio_float_array for chunk in chunks])}


report(work)
