"""The operators of com.microsoft for the parts of particular decoders, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from microsoft_nodes import MICROSOFT, check_microsoft, draw, ints, refuses
from support import check, node_model, peer, random

HALVES = [(np.float32, 1e-5), (np.float16, 3e-3)]


def masked_attention(beams=1, mask=None, score_bias=None):
    rows = 2 * beams
    inputs = [*(random(rows, 1, 16, seed=seed) for seed in range(3)), mask, score_bias]
    inputs += [*(random(rows, 2, 9, 8, seed=seed) * (np.arange(9) < 5)[:, None] for seed in (0, 1)), ints(5)]
    inputs += [ints(beams), draw(beams, 2, beams, 9)] if beams > 1 else [None, None]
    return [*inputs, random(48)]


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("masked", [False, True])
def test_masked_self_attention(beams, masked):
    # With beams, ONNX Runtime reads the wrong rows of a bias that has several.
    score_bias = random(2 if beams == 1 else 1, 2, 1, 6)
    masks = [draw(2, 2 * beams, 6) | ints(0, 0, 0, 0, 0, 1), score_bias] if masked else []
    options = {"num_heads": 2, "past_present_share_buffer": 1, "scale": 0.4, "mask_filter_value": -3.0}
    check_microsoft("DecoderMaskedMultiHeadAttention", masked_attention(beams, *masks), outputs=3, **options)


def test_masked_cross_attention():
    inputs = [random(2, 1, 16), random(2, 2, 7, 8), random(2, 2, 7, 8, seed=1), *[None] * 7, random(48)]
    model, feed = node_model(
        "DecoderMaskedMultiHeadAttention", inputs, domain=MICROSOFT, num_heads=2, output_qk=1, outputs=4
    )
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    model.graph.output[1].type.tensor_type.elem_type = TensorProto.FLOAT
    check(model, feed, expected=peer)


def test_masked_attention_on_one_input():
    inputs = masked_attention()
    options = {"num_heads": 2, "past_present_share_buffer": 1, "outputs": 3}
    expected = peer(*node_model("DecoderMaskedMultiHeadAttention", inputs, domain=MICROSOFT, **options))
    inputs[:3] = np.concatenate(inputs[:3], axis=2), None, None
    check_microsoft("DecoderMaskedMultiHeadAttention", inputs, expected, **options)


def test_masked_attention_refuses():
    op, inputs = "DecoderMaskedMultiHeadAttention", masked_attention(3)
    refuses("past_present_share_buffer", op, inputs, num_heads=2)
    options = {"num_heads": 2, "past_present_share_buffer": 1}
    refuses("output_qk", op, inputs, outputs=4, **options)
    refuses("do not fit", op, [*inputs[:7], ints(9)], **options)
    refuses("beam 3", op, [*inputs[:9], inputs[9] + 1], **options)


def streams(flat, dtype):
    return random(2, 5, *([12] if flat else [3, 4]), dtype=dtype), {"num_branches": 3 if flat else 0}


@pytest.mark.parametrize(("dtype", "tolerance"), HALVES)
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("scale", [None, random(12), random(3, 4), random(4, dtype=np.float16)])
def test_branchwise_norm(dtype, tolerance, flat, scale):
    x, layout = streams(flat, dtype)
    check_microsoft("BranchwiseRMSNorm", [x, scale], epsilon=0.1, tolerance=tolerance, **layout)


@pytest.mark.parametrize(("dtype", "tolerance"), HALVES)
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("gate", [(3,), (3, 1), (3, 4)])
def test_hyper_connections(dtype, tolerance, flat, gate):
    x, layout = streams(flat, dtype)
    gates = random(2, 5, *gate, seed=1)
    check_microsoft("HyperConnectionPreMix", [x, gates], reduction_scale=0.3, tolerance=tolerance, **layout)
    for mixing in (None, random(2, 5, 3, 3)):
        inputs = [x, random(2, 5, 4, dtype=dtype), gates, mixing]
        check_microsoft("HyperConnectionPostMix", inputs, tolerance=tolerance, **layout)


def test_flat_gates():
    check_microsoft("HyperConnectionPreMix", [random(5, 12), random(5, 12, seed=1)], num_branches=3)


def test_branches_refuse():
    refuses("Reshape", "BranchwiseRMSNorm", [random(2, 10)], num_branches=3)
    refuses("axis of branches", "BranchwiseRMSNorm", [random(10)])
    refuses("Reshape", "BranchwiseRMSNorm", [random(1, 4), random(8)])
    refuses("do not suit", "HyperConnectionPreMix", [random(2, 5, 3, 4), random(3)])
    refuses("broadcast", "HyperConnectionPreMix", [random(2, 3, 4), random(2, 3, 5)])


@pytest.mark.parametrize(("dtype", "tolerance"), HALVES)
def test_engram_gate(dtype, tolerance):
    shapes = [(2, 5, 3, 8), (2, 5, 3, 8), (2, 5, 8), (3, 8), (3, 8), (3, 8)]
    inputs = [random(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
    check_microsoft("EngramGate", inputs[:5], tolerance=tolerance)
    check_microsoft("EngramGate", inputs, outputs=2, epsilon=0.1, tolerance=tolerance)
    refuses("conv_norm_scale", "EngramGate", inputs[:5], outputs=2)


@pytest.mark.parametrize(("dtype", "tolerance"), HALVES)
@pytest.mark.parametrize("scale", [None, np.float32(-1.5), np.float16(2)])
def test_scaled_silu(dtype, tolerance, scale):
    check_microsoft("ScaledSiLU", [random(3, 7, dtype=dtype), scale], alpha=0.7, tolerance=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), HALVES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_group": 4, "topk_group": 2},
        {"n_group": 4, "topk_group": 3, "group_topk": 1, "router_sentinel": -5.0},
        {"n_group": 2, "group_topk": 99},
    ],
)
def test_group_router(dtype, tolerance, options):
    inputs = [random(2, 5, 16, dtype=dtype), random(16) / 4]
    options = {"router_sentinel": -9.0, **options}
    check_microsoft("MoEGroupRouter", inputs, top_k=3, constant=(1,), tolerance=tolerance, **options)


@pytest.mark.parametrize("projects", [False, True])
def test_full_router_scores(projects):
    inputs = [random(3, 256), random(16), random(16, 256) / 9] if projects else [random(3, 16), random(16)]
    model, feed = node_model("MoEGroupRouter", inputs, domain=MICROSOFT, top_k=2, outputs=3)
    model.graph.node[0].output[0] = ""
    del model.graph.output[0]
    check(model, feed, expected=peer)


def test_the_router_refuses():
    inputs = [random(3, 16), random(16)]
    refuses("cannot be chosen", "MoEGroupRouter", inputs, constant=(1,), top_k=5, n_group=4)
    refuses("cannot be chosen", "MoEGroupRouter", inputs, constant=(1,), top_k=1, n_group=3)
    refuses("topk_group", "MoEGroupRouter", inputs, constant=(1,), top_k=1, topk_group=2)
    refuses("either router_probs", "MoEGroupRouter", inputs, constant=(1,), top_k=1, outputs=3)


HASHES = {"max_ngram_size": 4, "n_head_per_ngram": 2, "pad_id": 9}


def hash_inputs(dtype, options):
    """Tables, and then the optional inputs that the bits of `options` ask for."""
    limit = np.iinfo(dtype).max
    tables = [draw(limit, 4, low=-limit, dtype=dtype), ints(101, 7, 1009, 13, 1, 65537, dtype=dtype)]
    optional = [draw(5, 3, 3, dtype=dtype), draw(limit, 6, dtype=dtype), dtype(2)]
    return tables, [x if options >> i & 1 else None for i, x in enumerate(optional)]


@pytest.mark.parametrize("options", range(32))
def test_ngram_hashes(options):
    dtype = np.int32 if options % 3 else np.int64
    tables, optional = hash_inputs(dtype, options)
    length = 2 if options % 5 == 0 else 11
    inputs = [
        draw(5, 3, length, dtype=dtype),
        *tables,
        *optional,
        draw(2, 3, length) if options & 8 else None,
    ]
    check_microsoft("NGramHashMapping", inputs, outputs=2, reset_on_eos=options >> 4, **HASHES)


@pytest.mark.parametrize("options", range(32))
def test_packed_ngram_hashes(options):
    dtype = np.int32 if options % 3 else np.int64
    tables, optional = hash_inputs(dtype, options)
    inputs = [draw(5, 17, dtype=dtype), *tables, ints(0, 9, 11, 17), *optional]
    inputs += [draw(2, 17), draw(2, 3, 3) if options & 8 and options & 1 else None, ints(9, 3, -1)]
    attributes = {"reset_on_eos": options >> 4, "state_update_capacity": 4, **HASHES}
    check_microsoft("VarlenNGramHashMapping", inputs, outputs=4, **attributes)


def test_hashes_refuse():
    (multipliers, sizes), _ = hash_inputs(np.int32, 0)
    refuses("4 multipliers", "NGramHashMapping", [draw(5, 1, 3), multipliers[:3], sizes], **HASHES)
    refuses(
        "vocab_sizes must be positive", "NGramHashMapping", [draw(5, 1, 3), multipliers, sizes - 1], **HASHES
    )
    refuses("vocab_sizes must have", "NGramHashMapping", [draw(5, 1, 3), multipliers, sizes[1:]], **HASHES)
    for starts in (ints(0, 4), ints(1, 3), ints(0, 5, 3), ints()):
        inputs = [draw(5, 3), multipliers, sizes, starts]
        refuses("cumulative_sequence_length", "VarlenNGramHashMapping", inputs, **HASHES)


#: The elements and the bytes of a block, by ggml's number for the format.
BLOCKS = {0: (1, 4), 1: (1, 2), 2: (32, 18), 6: (32, 22), 8: (32, 34), 13: (256, 176), 14: (256, 210)}
BLOCKS |= {20: (32, 18), 23: (256, 136), 30: (1, 2), 42: (64, 18)}


@pytest.mark.parametrize("number", BLOCKS)
def test_packed_rows(number):
    elements, size = BLOCKS[number]
    table = draw(256, 5, 3 * size, dtype=np.uint8) & 0xBF  # Keeps the scales finite.
    for indices, output in [(ints([4, -1], [5, 2]), TensorProto.FLOAT), (np.int64(3), TensorProto.FLOAT16)]:
        attributes = {"packed_type": number, "K": 3 * elements, "output_dtype": output}
        check_microsoft("GatherPacked", [table, indices], constant=(0,), tolerance=1e-6, **attributes)


def test_packed_rows_refuse():
    inputs = [draw(256, 5, 18, dtype=np.uint8), ints(0)]
    refuses("bytes of a row", "GatherPacked", inputs, packed_type=8, K=32)
    refuses("multiple of 32", "GatherPacked", inputs, packed_type=2, K=33)
    refuses("names no format", "GatherPacked", inputs, packed_type=3, K=32)
    refuses("iq2_xs' is not supported", "GatherPacked", inputs, packed_type=17, K=256)
    refuses("no rows", "GatherPacked", [inputs[0][:0], ints(0)], packed_type=2, K=32)
