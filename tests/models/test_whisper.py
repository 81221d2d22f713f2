import numpy as np
import pytest

import sardonyx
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


def test_the_merged_decoder_grows_its_caches_in_place(load):
    encoder, decoder, options = load("whisper-encoder"), load("whisper-decoder"), sardonyx.SessionOptions()
    options.add_session_config_entry("session.grow_caches_in_place", "1")
    growing = sardonyx.InferenceSession(decoder.workload.model(), options)
    (encoded,) = encoder.session.run(None, {"input_features": features(12.5, 14.3)})
    feed = decoding.whisper_prompt_feed(growing, encoded)
    for step in range(4):
        outputs = decoding.run_by_name(growing, feed)
        for name, expected in decoding.run_by_name(decoder.session, feed).items():
            np.testing.assert_array_equal(outputs[name], expected)
            # The first step's branch has no past, so the second makes the room.
            if step > 1 and "decoder" in name:
                assert np.may_share_memory(outputs[name], feed[name.replace("present", "past_key_values")])
        feed = decoding.whisper_next_feed(feed, outputs, outputs["logits"][:, -1:].argmax(axis=-1))
