import numpy as np
import pytest

from sardonyx._cli.feeds import build_feed
from zoo import WORKLOADS
from zoo.inputs import speech


def stream(session, chunks, rate):
    """Every probability and state, for `chunks` shaped (time, streams, samples)."""
    feed = speech.silero_feed(chunks[0], rate)
    probabilities, states = [], []
    for chunk in chunks:
        probability, feed["state"] = session.run(None, {**feed, "input": chunk})
        probabilities.append(probability)
        states.append(feed["state"])
    return {"probability": np.stack(probabilities), "state": np.stack(states)}


def check_stream(model, chunks, rate):
    actual = stream(model.session, chunks, rate)
    model.compare(actual, stream(model.reference, chunks, rate))
    return actual["probability"]


@pytest.mark.parametrize("rate", [16_000, 8_000])
def test_streaming_over_speech(load, rate):
    probabilities = check_stream(load("silero-vad"), speech.silero_chunks(rate)[:, None], rate)
    first_word = int(speech.FIRST_WORD_SECONDS / speech.CHUNK_SECONDS)
    assert np.mean(probabilities[:first_word] > 0.5) < 0.05
    assert np.mean(probabilities[first_word:] > 0.5) > 0.85


def test_one_session_switches_rate_and_number_of_streams(load):
    model = load("silero-vad")
    for rate, streams in ((16_000, 3), (8_000, 1), (16_000, 1), (8_000, 5)):
        chunks = speech.silero_chunks(rate)[200 : 200 + 40 * streams]
        check_stream(model, np.stack(np.split(chunks, streams), axis=1), rate)


def test_the_command_lines_made_up_inputs_fit(load):
    feed = build_feed(WORKLOADS["silero-vad"].model(), None, None)
    assert feed["sr"] == 16_000
    load("silero-vad").check(feed)
