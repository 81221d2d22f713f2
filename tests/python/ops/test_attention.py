"""The standard attention operators, and the other layers of language models."""

import numpy as np
import pytest

from support import assert_same, check, check_node, node_model, parse, random, reference, run_node


def qkv(queries, keys, batch=2, heads=4, key_heads=2, depth=20, value_depth=13):
    return [
        random(batch, heads, queries, depth),
        random(batch, key_heads, keys, depth, seed=1),
        random(batch, key_heads, keys, value_depth, seed=2),
    ]


def check_attention(inputs, **arguments):
    check_node("Attention", inputs, opset=25, **arguments)


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 600), (3, 37), (7, 7), (50, 257), (131, 530)])
@pytest.mark.parametrize(
    "attributes",
    [{}, {"is_causal": 1}, {"left_window_size": 9, "right_window_size": 40}, {"softcap": 1.5, "scale": 0.7}],
)
def test_tiles_and_windows(queries, keys, attributes):
    check_attention(qkv(queries, keys), **attributes)


@pytest.mark.parametrize(("queries", "keys"), [(1, 9000), (5, 700), (13, 1500), (48, 2500)])
@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1, "left_window_size": 400}])
def test_few_queries_take_their_keys_in_chunks(queries, keys, attributes):
    lengths = np.array([keys, 60 + queries, keys // 2])
    check_attention(
        [*qkv(queries, keys, batch=3, heads=6, key_heads=1), None, None, None, lengths], **attributes
    )


def test_a_decoded_token_depends_on_neither_the_capacity_nor_the_batch():
    query, key, value = qkv(1, 20_000)
    lengths = np.array([700, 20_000])
    (together,) = run_node("Attention", [query, key, value, None, None, None, lengths], opset=25)
    (alone,) = run_node("Attention", [query[:1], key[:1, :, :700], value[:1, :, :700]], opset=25)
    assert_same(together[:1], alone, 0)


def test_window_skips_leading_tiles():
    check_attention(qkv(700, 700, batch=1, heads=2, key_heads=1), is_causal=1, left_window_size=70)


@pytest.mark.parametrize("queries", [2, 60])
@pytest.mark.parametrize("leading", [(), (4,), (2, 1)])
@pytest.mark.parametrize("covered", [300, 270, 1])
@pytest.mark.parametrize("is_bool", [False, True])
def test_masks(queries, leading, covered, is_bool):
    mask = random(*leading, queries, covered, seed=3)
    mask[..., 0, :] = -np.inf
    mask[..., 1, :200] = -np.inf
    check_attention([*qkv(queries, 300), mask > 0 if is_bool else mask])


@pytest.mark.parametrize("queries", [1, 9, 60])
def test_rising_scores_do_not_overflow(queries):
    query, key, value = qkv(queries, 600)
    check_attention([query, key, value, np.linspace(-500, 500, 600, dtype=np.float32)[None]], tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mode", [0, 1, 2, 3])
def test_cache_and_score_outputs(dtype, mode):
    inputs = [random(2, 5, 4 * 6), random(2, 5, 2 * 6), random(2, 5, 2 * 3), random(5, 12)]
    inputs = [x.astype(dtype) for x in [*inputs, random(2, 2, 7, 6), random(2, 2, 7, 3)]]
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": 2.0 if mode else 0.0}
    check_attention(inputs, outputs=4, qk_matmul_output_mode=mode, **attributes)


@pytest.mark.parametrize("queries", [1, 10])
def test_padding_is_never_read(queries):
    inputs = [*qkv(queries, 40), None, None, None, np.array([33, 4])]
    check_attention(inputs, is_causal=1)
    clean = run_node("Attention", inputs, opset=25, is_causal=1)
    inputs[1][1, :, 4:] = inputs[2][1, :, 4:] = np.nan
    assert_same(run_node("Attention", inputs, opset=25, is_causal=1), clean, 0)


def test_changing_and_empty_shapes():
    model, _ = node_model("Attention", qkv(1, 1), opset=25, symbolic=True)
    sizes = [(1, 9), (70, 70), (0, 3), (2, 300)]
    check(model, *({f"x{i}": x for i, x in enumerate(qkv(*size))} for size in sizes))
    check_attention(qkv(3, 0), expected=[np.zeros((2, 4, 3, 13), np.float32)])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (qkv(2, 5, key_heads=3), "cannot share"),
        ([*qkv(2, 5)[:2], qkv(2, 6)[2]], "do not go with"),
        ([*qkv(2, 5), random(2, 6)], "covers 6 keys"),
        ([*qkv(2, 5), random(3, 5)], "cannot be broadcast"),
        ([*qkv(2, 5), None, None, None, np.array([6, 1])], "nonpad_kv_seqlen"),
        ([*qkv(2, 5), None, random(2, 2, 3, 20)], "go together"),
    ],
)
def test_bad_attention(inputs, message):
    with pytest.raises(Exception, match=message):
        run_node("Attention", inputs, opset=25, symbolic=True)


def test_flex_attention_with_a_captured_value():
    model = parse(
        """g (float[b,4,s,20] q, float[b,2,t,20] k, float[b,2,t,13] v, float[s,t] bias)
            => (float[?,?,?,?] y) {
            y = ai.onnx.preview.FlexAttention(q, k, v) <
                score_mod = add (float[?,?,?,?] x) => (float[?,?,?,?] z) { z = Add(x, bias) }> }"""
    )
    model.opset_import.add(domain="ai.onnx.preview", version=1)
    inputs = [*qkv(9, 11), random(9, 11)]
    expected = reference(*node_model("Attention", inputs, opset=25))
    check(model, dict(zip(["q", "k", "v", "bias"], inputs, strict=True)), expected=expected)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("turned", [44, 6])
def test_rotary_embedding(interleaved, turned):
    attributes = {"opset": 23, "interleaved": interleaved, "rotary_embedding_dim": turned}
    positions = np.random.default_rng(0).integers(0, 9, (2, 5))
    tables = [random(9, turned // 2, seed=seed) for seed in (1, 2)]
    check_node("RotaryEmbedding", [random(2, 3, 5, 44), *tables, positions], **attributes)
    check_node(
        "RotaryEmbedding", [random(2, 5, 132), *(t[positions] for t in tables)], num_heads=3, **attributes
    )
    with pytest.raises(Exception, match="outside"):
        run_node("RotaryEmbedding", [random(2, 3, 5, 44), *tables, positions + 9], **attributes)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("query_heads", "value_heads", "length"), [(4, 0, 9), (2, 6, 9), (2, 0, 0)])
def test_linear_attention(rule, query_heads, value_heads, length):
    heads, depth, width = value_heads or 2, 10, 83
    inputs = [
        random(2, length, query_heads * depth),
        random(2, length, 2 * depth, seed=1) / 4,
        random(2, length, heads * width),
        random(2, heads, depth, width),
        -np.abs(random(2, length, heads * (depth if value_heads else 1))) if "gated" in rule else None,
        np.abs(random(2, length, heads if value_heads else 1)) / 2 if "delta" in rule else None,
    ]
    attributes = {"q_num_heads": query_heads, "kv_num_heads": 2, "v_num_heads": value_heads}
    check_node("LinearAttention", inputs, opset=29, outputs=3, update_rule=rule, **attributes)


@pytest.mark.parametrize(("length", "taps", "dilation"), [(1, 4, 1), (91, 3, 5), (0, 2, 1), (6, 1, 2)])
def test_causal_convolution(length, taps, dilation):
    inputs = [random(2, 5, length), random(5, 1, taps), random(5), random(2, 5, (taps - 1) * dilation)]
    check_node("CausalConvWithState", inputs, opset=29, outputs=2, dilation=dilation, activation="silu")
    check_node("CausalConvWithState", inputs[:2], opset=29, outputs=2, dilation=dilation)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("constant", [(), (1,)])
def test_grouped_matmul(dtype, transposed, constant):
    rows, weights, bias = (
        random(23, 17, dtype=dtype),
        random(5, 17, 35, dtype=dtype),
        random(5, 35, dtype=dtype),
    )
    groups = np.random.default_rng(0).integers(0, 4, (23, 2))
    expected = np.einsum("mk,mskn->msn", rows, weights[groups]) + bias[groups]
    stored = weights.swapaxes(1, 2).copy() if transposed else weights
    attributes = {"opset": 29, "transB": transposed, "constant": constant}
    check_node("GroupedMatMul", [rows, stored, groups, bias], expected=[expected], **attributes)
    with pytest.raises(Exception, match="no group -1"):
        run_node("GroupedMatMul", [rows, stored, groups - 1], **attributes)
