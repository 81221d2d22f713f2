"""Voice activity, speech recognition and speech synthesis."""

from zoo.exact_spectrum import WithExactSpectrum
from zoo.exports import Export
from zoo.inputs import decoding, phonemes, speech
from zoo.wheels import SILERO_VAD
from zoo.workload import BREADTH, CORE, COVERAGE, HEADLINE, Workload

WHISPER_ENCODER = Export("whisper.whisper_tiny_encoder")
WHISPER_DECODER = Export("whisper.whisper_tiny_decoder")

WORKLOADS = (
    Workload(
        "silero-vad",
        "Silero VAD, one chunk",
        CORE | HEADLINE,
        SILERO_VAD.file("silero_vad/data/silero_vad.onnx"),
        lambda: [speech.silero_spoken_chunk()],
    ),
    Workload(
        "silero-vad-sequence",
        "Silero VAD, 30 seconds through one LSTM",
        BREADTH,
        SILERO_VAD.file("silero_vad/data/silero_vad_16k_sequence.onnx"),
        lambda: [speech.silero_sequence_feed()],
    ),
    Workload(
        "whisper-encoder",
        "Whisper-tiny encoder",
        HEADLINE | COVERAGE,
        WHISPER_ENCODER,
        lambda: [{"input_features": speech.whisper_features(speech.recording())}],
    ),
    Workload(
        "whisper-decoder",
        "Whisper-tiny merged decoder, one token",
        COVERAGE,
        WHISPER_DECODER,
        lambda: [decoding.whisper_second_step(WHISPER_ENCODER, WHISPER_DECODER)],
    ),
    Workload(
        "wav2vec2",
        "wav2vec 2.0 base, 2 seconds",
        BREADTH,
        Export("audio.wav2vec2"),
        lambda: [speech.wav2vec2_feed(speech.spoken_seconds(2))],
    ),
    Workload(
        "clap-audio",
        "CLAP audio encoder, 10 seconds (random weights)",
        BREADTH,
        Export("audio.clap_audio"),
        lambda: [speech.clap_feed(speech.spoken_seconds(10))],
    ),
    Workload(
        "piper",
        "Piper speech synthesis, one sentence",
        BREADTH | COVERAGE,
        phonemes.PIPER,
        lambda: [phonemes.piper_feed(phonemes.QUICK_BROWN_FOX)],
        tolerance=5e-4,
        tolerance_reason="The vocoder magnifies rounding: ONNX Runtime with and without its optimisations "
        "differs from itself by 1e-4.",
    ),
    Workload(
        "kokoro",
        "Kokoro-82M speech synthesis, two words",
        COVERAGE,
        phonemes.KOKORO,
        lambda: [phonemes.kokoro_feed(phonemes.HELLO_WORLD)],
        tolerance=0.4,
        tolerance_reason="The vocoder reads the phase of an STFT, which rounding turns by whole cycles: "
        "changing the last bit of the weights moves ONNX Runtime's own samples by about 0.1. The tests "
        "also compare spectra, and samples with that phase held fixed.",
        oracle=WithExactSpectrum("kokoro", phonemes.KOKORO, bins=11),
    ),
)
