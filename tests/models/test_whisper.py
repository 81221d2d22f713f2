import numpy as np
import pytest

from zoo.inputs import decoding, speech, text

pytestmark = pytest.mark.heavy


def features(start_seconds, end_seconds):
    clip = slice(int(start_seconds * speech.RECORDED_RATE), int(end_seconds * speech.RECORDED_RATE))
    return speech.whisper_features(speech.recording()[clip])


def test_transcribes_one_clip_and_then_two_at_once(load):
    encoder, decoder = load("whisper-encoder"), load("whisper-decoder")

    def transcribe(*clips):
        encoded = encoder.check({"input_features": np.concatenate(clips)})["last_hidden_state"]
        feed = decoding.whisper_prompt_feed(decoder.reference, encoded)
        rows = decoder.decode(feed, decoding.whisper_next_feed, steps=14)
        return [text.tokenizer(text.WHISPER).decode(row) for row in rows]

    jersey, chicago = features(12.5, 14.3), features(14.4, 17.8)
    assert "New Jersey" in transcribe(jersey)[0]
    first, second = transcribe(chicago, jersey)
    assert "Chicago" in first
    assert "New Jersey" in second
