"""Speech through sherpa-onnx, whose native library finds ONNX Runtime by RPATH."""

import json
import sys
import time

import numpy as np
import sherpa_onnx


def find_speech(model, recording):
    config = sherpa_onnx.VadModelConfig(sample_rate=16_000)
    config.silero_vad.model = model
    detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=60)
    samples, window = np.load(recording), config.silero_vad.window_size

    def work():
        for start in range(0, len(samples), window):
            detector.accept_waveform(samples[start : start + window])
        detector.flush()
        segments = []
        while not detector.empty():
            segments.append([detector.front.start, len(detector.front.samples)])
            detector.pop()
        return {"segments": segments}

    return work


def speak(folder, *sentences):
    voice = sherpa_onnx.OfflineTtsVitsModelConfig(
        model=f"{folder}/voice.onnx",
        tokens=f"{folder}/tokens.txt",
        noise_scale=0,
        noise_scale_w=0,
    )
    model = sherpa_onnx.OfflineTtsModelConfig(vits=voice, num_threads=2)
    synthesiser = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model=model))
    config = sherpa_onnx.GenerationConfig()
    config.phoneme_codepoints = [list(map(ord, phonemes)) for phonemes in sentences]
    config.silence_scale = 1  # Shortening pauses would hang on a threshold.
    return lambda: {"samples": np.asarray(synthesiser.generate(" ".join(sentences), config).samples).tolist()}


task = {"find_speech": find_speech, "speak": speak}[sys.argv[1]](*sys.argv[2:])
began = time.perf_counter()
results = task()
print(json.dumps({"results": results, "seconds": time.perf_counter() - began}))
