"""The operators of com.microsoft that few models use, against ONNX Runtime."""

import numpy as np
import pytest

from microsoft_nodes import MICROSOFT, check_microsoft, draw, ints, longs, refuses
from support import assert_same, node_model, peer, random, run_node


def bnb4(k, n, block_size):
    return draw(256, -(-k * n // 2), dtype=np.uint8), np.abs(random(-(-k * n // block_size)))


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("rows", [(), (1,), (2, 2), (3, 7), (0,)])
@pytest.mark.parametrize(("k", "n", "block_size"), [(64, 48, 64), (37, 19, 16), (300, 211, 128)])
def test_bnb4(quant_type, rows, k, n, block_size):
    sizes = {"K": k, "N": n, "block_size": block_size, "quant_type": quant_type}
    check_microsoft("MatMulBnb4", [random(*rows, k), *bnb4(k, n, block_size)], constant=(1, 2), **sizes)
    # ONNX Runtime reads untransposed weights with the wrong stride.
    inputs = [np.eye(k, dtype=np.float32), *bnb4(k, n, block_size)]
    (weights,) = peer(*node_model("MatMulBnb4", inputs, domain=MICROSOFT, **sizes))
    inputs[0] = random(*rows, n)
    check_microsoft("MatMulBnb4", inputs, [inputs[0] @ weights.T], transB=0, **sizes)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_bnb4_levels_are_exact(quant_type):
    inputs = [np.eye(16, dtype=np.float32), np.arange(1, 256, 34, dtype=np.uint8), np.ones(1, np.float32)]
    check_microsoft("MatMulBnb4", inputs, K=16, N=1, block_size=16, quant_type=quant_type, tolerance=0)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("bytes of B", {"N": 5}),
        ("absmax", {"block_size": 32}),
        ("power of two", {"block_size": 24}),
        ("quant_type", {"quant_type": 2}),
        ("last size of A", {"K": 16, "N": 8}),
        ("positive", {"N": 0}),
    ],
)
def test_bnb4_refuses(message, changes):
    sizes = {"K": 32, "N": 4, "block_size": 16, "quant_type": 1, **changes}
    refuses(message, "MatMulBnb4", [random(2, 32), *bnb4(32, 4, 16)], **sizes)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("masked", [False, True])
def test_quantized_embeddings(dtype, segments, masked):
    shapes = [(11, 8), (7, 8), (2, 8), (8,), (8,)]
    kept = [True, True, segments, True, True]

    def each(make):
        return [make(i) if wanted else None for i, wanted in enumerate(kept)]

    inputs = [
        draw(11, 2, 5),
        draw(2, 2, 5) if segments else None,
        *each(lambda i: draw(256, *shapes[i], dtype=np.uint8, seed=i).view(dtype)),
        ints([1, 1, 1, 0, 0], [1] * 5) if masked else None,
        *each(lambda i: np.float32(0.01 * (i + 1))),
        *each(lambda i: dtype(3 + 20 * i)),
    ]
    check_microsoft("QEmbedLayerNormalization", inputs, outputs=2, epsilon=1e-3, constant=range(2, 18))
    refuses("11", "QEmbedLayerNormalization", [draw(12, 2, 5, low=11), *inputs[1:]], outputs=2)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12), (np.float16, 2e-3)]
)
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 3, 9, 9), (21, 21), (0, 2, 2)])
def test_inverse(dtype, tolerance, shape):
    # The large elements lie off the diagonal, so that rows must be exchanged.
    matrices = (random(*shape) + 8 * np.eye(shape[-1])[::-1]).astype(dtype)
    check_microsoft("Inverse", [matrices], tolerance=tolerance)


def test_inverse_of_what_has_none():
    assert not np.isfinite(run_node("Inverse", [np.ones((2, 2), np.float32)], domain=MICROSOFT)[0]).any()
    refuses("square", "Inverse", [random(2, 3)])
    refuses("square", "Inverse", [random(3)])


BOXES = np.array(
    [
        [0, 0, 1, 1],
        [0.13, 0.21, 0.77, 0.9],
        [0.8, 0.7, 0.1, 0.2],
        [-0.3, 0.5, 1.2, 1.4],
        [np.nan, 0, 1, np.inf],
    ],
    np.float32,
)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(1, 1), (1, 4), (5, 3), (14, 14)])
def test_crop_and_resize(mode, size):
    inputs = [random(2, 3, 9, 7), BOXES, ints(1, 0, 1, 0, 1), ints(*size)]
    check_microsoft("CropAndResize", inputs, mode=mode, extrapolation_value=-7.0)


def test_crop_and_resize_refuses():
    image = random(2, 3, 9, 7)
    refuses("batch index 2", "CropAndResize", [image, BOXES[:1], ints(2), ints(2, 2)])
    refuses("batch index -1", "CropAndResize", [image, BOXES[:1], ints(-1), ints(2, 2)])
    refuses("rois must have", "CropAndResize", [image, BOXES, ints(0), ints(2, 2)])
    refuses("crop_size must be positive", "CropAndResize", [image, BOXES[:1], ints(0), ints(2, 0)])
    refuses("crop_size must have", "CropAndResize", [image, BOXES[:1], ints(0), ints(2)])
    refuses("mode must be", "CropAndResize", [image, BOXES[:1], ints(0), ints(2, 2)], mode="cubic")


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.bool_])
@pytest.mark.parametrize(
    "window", [{"size": 3}, {"dim": 1, "size": 2, "step": 3}, {"dim": -3, "size": 2, "step": 9}]
)
def test_unfold(dtype, window):
    x = (random(2, 8, 5) * 3).astype(dtype)
    axis = window.get("dim", -1) % 3
    every = np.lib.stride_tricks.sliding_window_view(x, window["size"], axis)
    expected = every.take(range(0, every.shape[axis], window.get("step", 1)), axis)
    check_microsoft("UnfoldTensor", [x], expected=peer if dtype == np.float32 else [expected], **window)


def test_unfold_refuses():
    refuses("does not fit", "UnfoldTensor", [random(2, 3)], size=4)
    refuses("positive", "UnfoldTensor", [random(2, 3)], size=2, step=0)
    refuses("axis", "UnfoldTensor", [random(2, 3)], size=2, dim=2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (9, 31), (1, 20, 7)])
def test_time_warping(shape):
    check_microsoft("DynamicTimeWarping", [random(*shape)])
    check_microsoft("DynamicTimeWarping", [draw(2, *shape).astype(np.float32)])  # Full of ties.


def test_time_warping_takes_one_matrix():
    refuses("one matrix", "DynamicTimeWarping", [random(2, 3, 4)])


@pytest.mark.parametrize("size", [1, 2, 3, 12, 13, 14])
def test_repeated_ngrams_are_blocked(size):
    check_microsoft("NGramRepeatBlock", [draw(3, 4, 12, dtype=np.int64), random(4, 5)], ngram_size=size)


def test_blocking_refuses():
    refuses("outside the vocabulary", "NGramRepeatBlock", [longs([1, 5]), random(1, 5)], ngram_size=1)
    refuses("outside the vocabulary", "NGramRepeatBlock", [longs([1, -1]), random(1, 5)], ngram_size=1)
    refuses("batch sizes", "NGramRepeatBlock", [longs([1, 2]), random(2, 5)], ngram_size=1)
    refuses("positive", "NGramRepeatBlock", [longs([1, 2]), random(1, 5)], ngram_size=0)


@pytest.mark.parametrize("seed", range(24))
def test_bifurcation(seed):
    source, start = draw(3, 9, dtype=np.int64, seed=seed), seed % 10
    predicted = np.append(source[start:], 2)
    predicted[seed % 4 :: 5] = 1
    inputs = [source, draw(3, seed % 5, dtype=np.int64), longs(start), predicted if seed % 3 else None]
    sizes = {"min_ngram_size": 1 + seed % 2, "max_ngram_size": 2 + seed % 3}
    check_microsoft("BifurcationDetector", inputs, outputs=2, **sizes)


def test_bifurcation_refuses():
    source = longs(1, 2, 3)
    refuses("from 0 to 3", "BifurcationDetector", [source, source, longs(4), source], outputs=2)
    refuses("must hold 4", "BifurcationDetector", [source, source, longs(0), source], outputs=2)
    refuses("prev_suffix_match_idx", "BifurcationDetector", [source, source, longs()], outputs=2)
    refuses("min_ngram_size", "BifurcationDetector", [source, source, longs(0)], outputs=2, min_ngram_size=4)


def words(characters, window=3):
    return [characters, random(21, 1, window, 4), random(21), random(7, 4)]


@pytest.mark.parametrize("window", [1, 3, 5])
def test_word_embedding(window):
    inputs = words(ints([1, 2, 3, 4, 6], [5, 0, 0, 0, 0], [2, 2, 6, 1, 0]), window)
    sizes = {"embedding_size": 21, "conv_window_size": window, "char_embedding_size": 4}
    check_microsoft("WordConvEmbedding", inputs, constant=(1, 2, 3), **sizes)


def test_an_empty_word_is_zeros():
    (vectors,) = run_node("WordConvEmbedding", words(ints([1, 2, 3], [0, 0, 0])), domain=MICROSOFT)
    assert vectors[0].all()
    assert not vectors[1].any()


def test_word_embedding_refuses():
    refuses("outside the table", "WordConvEmbedding", words(ints([1, 7, 1])))
    refuses("does not fit", "WordConvEmbedding", words(ints([1, 2])))
    refuses("W must have", "WordConvEmbedding", words(ints([1, 2, 3])), embedding_size=20)


def attention_lstm(directions=1, layer=True, optional=True):
    batch, features, hidden, memory, depth = 3, 4, 5, 6, 7
    width = 2 if layer else memory
    states = [random(directions, batch, hidden, seed=seed) for seed in (0, 1)]
    extras = [random(directions, 8 * hidden), ints(4, 2, 3), *states, random(directions, 3 * hidden)]
    return [
        random(4, batch, features),
        random(directions, 4 * hidden, features + width) / 2,
        random(directions, 4 * hidden, hidden) / 2,
        *(extras if optional else [None] * 5),
        random(directions, hidden, depth),
        random(directions, memory, depth),
        random(directions, depth),
        random(batch, 8, memory),
        ints(8, 1, 5) if optional else None,
        random(directions, hidden + memory, width) if layer else None,
    ]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("layer", [False, True])
@pytest.mark.parametrize("optional", [False, True])
def test_attention_lstm(direction, layer, optional):
    inputs = attention_lstm(2 if direction == "bidirectional" else 1, layer, optional)
    check_microsoft("AttnLSTM", inputs, hidden_size=5, direction=direction, outputs=3)


@pytest.mark.parametrize(
    "options",
    [
        {"clip": 0.5},
        {"input_forget": 1},
        {
            "activations": ["HardSigmoid", "Relu", "Softsign"],
            "activation_alpha": [0.3],
            "activation_beta": [0.4],
        },
    ],
)
def test_attention_lstm_options(options):
    check_microsoft("AttnLSTM", attention_lstm(), hidden_size=5, outputs=3, **options)


@pytest.mark.parametrize(
    ("message", "position", "value"),
    [
        ("sequence_lens must be from 0 to 4", 4, ints(5, 1, 1)),
        ("memory_seq_lens must be from 1 to 8", 12, ints(0, 1, 1)),
        ("W must have", 1, random(1, 20, 4)),
        ("needs the inputs", 11, None),
    ],
)
def test_attention_lstm_refuses(message, position, value):
    inputs = attention_lstm()
    inputs[position] = value
    refuses(message, "AttnLSTM", inputs, hidden_size=5)


@pytest.mark.parametrize("constant", [(1,), (1, 2, 3)])
@pytest.mark.parametrize("bias", [None, random(6)])
@pytest.mark.parametrize("rank", [1, 2])
def test_dynamic_pads(constant, bias, rank):
    pads = longs(1, 2) if rank == 1 else longs(1, 0, 2, 1)
    inputs = [random(2, 4, *[5] * rank), random(4, 3, *[3] * rank), pads, bias]
    window = {"strides": [2] * rank, "output_padding": [1] * rank, "dilations": [2] * rank, "group": 2}
    check_microsoft("ConvTransposeWithDynamicPads", inputs, constant=constant, **window)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_dynamic_pads_beside_auto_pad(auto_pad):
    inputs = [random(1, 2, 5, 4), random(2, 3, 3, 3), longs(1, 0, 2, 1)]
    check_microsoft("ConvTransposeWithDynamicPads", inputs, auto_pad=auto_pad, strides=[2, 2])


def test_dynamic_pads_must_suit_the_image():
    refuses("pads", "ConvTransposeWithDynamicPads", [random(1, 2, 5, 4), random(2, 3, 3, 3), longs(1, 0)])


def test_product_of_shorts():
    a, b = (draw(2**15, *shape, low=-(2**15), dtype=np.int16) for shape in [(2, 3, 9), (9, 4)])
    check_microsoft("MatMulInteger16", [a, b])
    a, b = a.view(np.uint16), b.view(np.uint16)
    check_microsoft("MatMulInteger16", [a, b], expected=[a.astype(np.uint32) @ b.astype(np.uint32)])
    refuses("int16 or uint16", "MatMulInteger16", [random(2, 2), random(2, 2)])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_masked_pool(rank):
    mask = np.broadcast_to(ints(1, 1, 1, 0, 0, 0), (1, 1, *[6] * rank))
    window = {"kernel_shape": [3] * rank, "strides": [2] * rank, "pads": [1] * 2 * rank}
    check_microsoft("MaxpoolWithMask", [random(2, 3, *[6] * rank), mask], **window)


def test_a_pool_refuses_a_larger_mask():
    refuses(
        "shape|elements", "MaxpoolWithMask", [random(1, 1, 4), np.ones((2, 1, 4), np.int32)], kernel_shape=[2]
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("pads", [longs(0, 2, 1, -1), longs([1, 0, 0, 3])])
@pytest.mark.parametrize("value", [None, np.float32(3), np.full(1, 3, np.float32)])
def test_pad(mode, pads, value):
    check_microsoft("Pad", [random(3, 5), pads, value], mode=mode)


def test_unique_keeps_the_order():
    check_microsoft("Unique", [draw(6, 20).astype(np.float32)], outputs=3)
    check_microsoft("Unique", [draw(900, 1000).astype(np.float32)], outputs=3)
    check_microsoft("Unique", [np.float32([0, np.nan, -0.0, np.nan, np.inf, 0])], outputs=3)
    check_microsoft("Unique", [random(0)], outputs=3)
    refuses("rank", "Unique", [random(2, 2)], outputs=3)


def test_sample_operator():
    model, feed = node_model("SampleOp", [random(2, 3)], domain=MICROSOFT)
    assert_same(run_node("SampleOp", list(feed.values()), domain=MICROSOFT), peer(model, feed))
