"""com.microsoft's layers of linear-attention models, and their gates, against ONNX Runtime."""

import numpy as np
import pytest

import sardonyx
from support import check_node, node_model, peer, random, run_node, session

RULES = ["linear", "gated", "delta", "gated_delta"]


def check_microsoft(op, inputs, **arguments):
    check_node(op, inputs, domain="com.microsoft", expected=peer, **arguments)


def gates(rule, decay_shape, rate_shape):
    return [
        -np.abs(random(*decay_shape)) if "gated" in rule else None,
        np.abs(random(*rate_shape, seed=1)) / 2 if "delta" in rule else None,
    ]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("query_heads", "key_heads", "heads", "length", "depth", "width", "by_row"),
    [
        (4, 2, 2, 9, 11, 83, True),
        (2, 2, 6, 70, 16, 32, False),
        (3, 1, 3, 1, 64, 64, False),
        (2, 2, 2, 3, 1, 1, True),
    ],
)
def test_linear_attention(rule, query_heads, key_heads, heads, length, depth, width, by_row):
    inputs = [
        random(2, length, query_heads * depth),
        random(2, length, key_heads * depth, seed=1) / np.float32(depth**0.5),
        random(2, length, heads * width, seed=2),
        random(2, heads, depth, width) if length < 70 else None,
        *gates(rule, (2, length, heads * (depth if by_row else 1)), (2, length, 1 if by_row else heads)),
    ]
    attributes = {"q_num_heads": query_heads, "kv_num_heads": heads, "scale": 0.7 if by_row else 0.0}
    check_microsoft("LinearAttention", inputs, outputs=2, update_rule=rule, **attributes)


def delta_net_inputs(rule, tokens, *, starts=None, by_row=False, packed=False, depth=19, width=41):
    query, key = random(*tokens, 2, depth), random(*tokens, 2, depth, seed=1) / np.float32(depth**0.5)
    operands = [query, key, random(*tokens, 4, width)]
    if packed:
        operands = [np.concatenate([x.reshape(*tokens, -1) for x in operands], -1), None, None]
    decay, rate = gates(rule, (*tokens, 4, depth) if by_row else (*tokens, 4), (*tokens, 4))
    return [*operands, starts and np.int32(starts), decay, rate, random(3, 4, width, depth)]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "form",
    [
        {"tokens": (3, 5), "depth": 32, "width": 64},
        {"tokens": (6,), "packed": True},
        {"tokens": (3, 1), "packed": True, "by_row": True},
        {"tokens": (12,), "starts": [0, 7, 7, 12], "by_row": True},
    ],
)
def test_gated_delta_net(rule, form):
    check_microsoft("GatedDeltaNet", delta_net_inputs(rule, **form), outputs=2, update_rule=rule)


@pytest.mark.parametrize("gate", ["softplus", "qwen", "sigmoid", "kda"])
@pytest.mark.parametrize(("by_row", "bias"), [(False, (4,)), (True, (4,)), (True, (4, 19))])
def test_gated_delta_net_applies_its_own_gates(gate, by_row, bias):
    inputs = [*delta_net_inputs("gated_delta", (3, 5), by_row=by_row), random(4), random(*bias, seed=1)]
    inputs[0][0, 0] *= 1e-6
    inputs[6] = None
    attributes = {"beta_activation": "sigmoid", "qk_l2_norm": 1, "gate_lower_bound": -2.0, "scale": 0.5}
    check_microsoft("GatedDeltaNet", inputs, gate_activation=gate, **attributes)


@pytest.mark.parametrize(
    ("rule", "by_row"), [("gated_delta", False), ("gated_delta", True), ("linear", False)]
)
@pytest.mark.parametrize("active", [0, 1])
def test_gated_delta_net_captures_updates(rule, by_row, active):
    inputs = delta_net_inputs(rule, (12,), starts=[0, 7, 9, 12], by_row=by_row, packed=True)
    inputs += [None, None, np.int32([9, 3, 1]), np.int32([active])]
    check_microsoft("GatedDeltaNet", inputs, outputs=3, update_rule=rule, state_update_capacity=3)


@pytest.mark.parametrize(
    ("length", "taps", "dilation"), [(1, 4, 1), (2, 4, 1), (107, 3, 30), (6, 1, 2), (17, 9, 1)]
)
@pytest.mark.parametrize("channels", [1, 150])
def test_causal_convolution(length, taps, dilation, channels):
    x, past = random(2, channels, length), random(2, channels, (taps - 1) * dilation, seed=1)
    weights, bias = random(channels, 1, taps), random(channels)
    attributes = {"outputs": 2, "dilation": dilation}
    check_microsoft("CausalConvWithState", [x, weights], **attributes)
    check_microsoft("CausalConvWithState", [x, weights, bias, past], activation="silu", **attributes)
    x, past = (np.ascontiguousarray(each.swapaxes(1, 2))[:, :, None] for each in (x, past))
    check_microsoft("CausalConvWithState", [x, weights, bias, past], channels_last=1, **attributes)


@pytest.mark.parametrize("dilation", [1, 3])
def test_causal_convolution_of_uneven_sequences(dilation):
    inputs = [random(60, 70), random(70, 1, 4), np.int32([0, 1, 57, 60]), None, random(3, 70, 3 * dilation)]
    check_microsoft("VarlenCausalConvWithState", inputs, outputs=2, dilation=dilation)
    inputs = [*inputs[:3], random(70), inputs[4], np.int32([2, 9, -1])]
    attributes = {"dilation": dilation, "activation": "swish", "state_update_capacity": 4}
    check_microsoft("VarlenCausalConvWithState", inputs, outputs=3, **attributes)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
def test_gates(dtype, tolerance):
    x, y = (random(2, 5, 36, seed=seed, dtype=dtype) for seed in range(2))
    check_microsoft("GatedAdd", [x, y, x[..., :1]], tolerance=tolerance)
    for activation in ("silu", "sigmoid"):
        inputs = [x, random(12, dtype=dtype), y]
        check_microsoft(
            "GatedRMSNorm", inputs, constant=[1], activation=activation, epsilon=0.1, tolerance=tolerance
        )
    inputs = [x * 40, random(36), -np.abs(random(36, seed=1)), y]
    check_microsoft("LinearAttentionGate", inputs, outputs=2, constant=[1, 2], tolerance=tolerance)
    check_microsoft("LinearAttentionGate", inputs[:3], tolerance=tolerance)


def test_a_state_may_be_updated_in_its_own_memory():
    inputs = delta_net_inputs("gated_delta", (3, 5))
    model, feed = node_model("GatedDeltaNet", inputs, domain="com.microsoft", outputs=2)
    loaded = session(model)
    expected = loaded.run(None, feed)
    values = {name: sardonyx.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feed.items()}
    binding = loaded.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_ortvalue_output("y1", values["x6"])
    loaded.run_with_iobinding(binding)
    np.testing.assert_array_equal(values["x6"].numpy(), expected[1])


@pytest.mark.parametrize(
    "starts", [[1, 7, 9, 12], [0, 9, 7, 12], [0, 7, 9, 13], [0, 99, 9, 12], [0, -1, 9, 12]]
)
def test_sequences_must_cover_the_tokens_in_order(starts):
    with pytest.raises(sardonyx.Error, match=r"sequences hold tokens|cumulative lengths fall"):
        run_node(
            "GatedDeltaNet", delta_net_inputs("gated_delta", (12,), starts=starts), domain="com.microsoft"
        )


def test_a_window_of_states_is_refused():
    with pytest.raises(sardonyx.Error, match="state_window is for GPUs"):
        run_node(
            "CausalConvWithState",
            [random(1, 2, 3), random(2, 1, 2)],
            domain="com.microsoft",
            outputs=2,
            state_window=2,
        )
