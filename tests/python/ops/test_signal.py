"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest
from onnx import TensorProto

from support import check_node, node_model, random, reference, run_node


@pytest.mark.parametrize("length", [1, 2, 3, 8, 20, 61, 67, 134, 400, 1001, 2048])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)]
)
def test_dft(length, parts, inverse, onesided):
    x = random(3, length, parts, dtype=np.float64)
    check_node("DFT", [x, np.int64(length)], inverse=inverse, onesided=onesided, tolerance=1e-13)


@pytest.mark.parametrize("length", [None, 4, 9])
def test_dft_pads_or_cuts_an_inner_axis(length):
    inputs = [random(2, 6, 3, 2), None if length is None else np.int32(length), np.int64(1)]
    check_node("DFT", inputs)
    check_node("DFT", inputs, inverse=1, onesided=1)
    check_node("DFT", inputs[:2], opset=17)


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
def test_stft(parts, onesided):
    signal = random(3, 503, parts)
    check_node("STFT", [signal, np.int64(5), random(20)], onesided=onesided)
    check_node("STFT", [signal, np.int64(50), None, np.int64(67)], onesided=onesided)


def test_stft_of_a_signal_without_its_last_axis():
    signal, rest = random(2, 100), [np.int64(5), random(20), np.int64(20)]
    check_node("STFT", [signal, *rest], expected=reference(*node_model("STFT", [signal[..., None], *rest])))


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("opset", [17, 29])
def test_windows(op, opset):
    check_node(op, [np.int64(33)], opset=opset)
    check_node(
        op, [np.int32(8)], opset=opset, periodic=0, output_datatype=TensorProto.FLOAT16, tolerance=1e-3
    )


def test_mel_filters():
    check_node(
        "MelWeightMatrix", [np.int64(40), np.int64(400), np.int64(16000), np.float32(20), np.float32(8000)]
    )


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [random(1, 4, 3)], "size 1 or 2"),
        ("DFT", [random(1, 4, 1), np.int64(0)], "positive"),
        ("DFT", [random(1, 4, 1), None, np.int64(-1)], "real and imaginary"),
        ("STFT", [random(1, 4, 1), np.int64(0)], "positive"),
        ("STFT", [random(1, 4, 1), np.int64(1), random(5)], "does not fit"),
        ("HannWindow", [np.int64(-1)], "at least 0"),
        (
            "MelWeightMatrix",
            [np.int64(4), np.int64(8), np.int64(100), np.float32(0), np.float32(900)],
            "spectrum",
        ),
    ],
)
def test_bad_input(op, inputs, message):
    with pytest.raises(Exception, match=message):
        run_node(op, inputs)
