from itertools import groupby

import numpy as np
import pytest

from zoo.inputs import images

pytestmark = pytest.mark.heavy


def test_detection_marks_the_lines_of_a_page(load):
    model = load("ocr-det")
    for size in ((384, 768), (160, 352)):
        (heat,) = model.check({"x": images.page(*size)}).values()
        assert 0.1 < np.mean(heat > 0.3) < 0.6


def test_direction_of_upright_and_inverted_lines(load):
    model = load("ocr-cls")
    upright, inverted = images.text_lines(3, 192), np.rot90(images.text_lines(1, 192), 2, (2, 3))
    for lines, direction in ((upright, 0), (inverted, 1)):
        (scores,) = model.check({"x": lines}).values()
        assert (scores.argmax(axis=1) == direction).all()


def test_recognition_reads_the_heading(load):
    model = load("ocr-rec")
    alphabet = ["", *model.session.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    for count, width in ((4, 161), (1, 520)):
        (scores,) = model.check({"x": images.text_lines(count, width)}).values()
    heading = "".join(alphabet[symbol] for symbol, _ in groupby(scores[0].argmax(axis=1)))
    assert heading.strip() == "Region-based segmentation"
