import pytest

from zoo.inputs import phonemes

pytestmark = pytest.mark.heavy


def test_piper_at_changing_lengths_and_speeds(load):
    model = load("piper")
    for sentence, length_scale in (
        (phonemes.HELLO_WORLD, 1),
        (phonemes.QUICK_BROWN_FOX, 0.8),
        (phonemes.HELLO_WORLD, 1.5),
    ):
        model.check(phonemes.piper_feed(sentence, length_scale))
