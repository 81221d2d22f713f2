"""The NHWC layout. The probe runs no convolution, so the graph that it is given is saved and run apart."""

import numpy as np
import onnx
import pytest
from onnx import helper

import sardonyx
from support import assert_same, parse, peer, random

NHWC = "com.ms.internal.nhwc"
CONSTANTS = {
    "w": random(4, 4, 3, 3),
    "channels": random(4, 1, 1),
    "columns": random(6),
    "image": random(1, 4, 6, 6),
    "half": np.float32(0.5),
    "code": np.uint8(128),
    "scales": np.float32([1, 1, 2, 3]),
}
CONV = "Conv<pads=[1, 1, 1, 1]>"


def converted(host, model, skipped=()):
    host.register()
    options = sardonyx.SessionOptions()
    claim = ",".join({"Transpose", *(node.op_type for node in model.graph.node)} - set(skipped))
    options.add_provider_for_devices(host.devices(), {"claim": claim, "quirks": "nhwc unsaved"})
    return onnx.load_from_string(
        sardonyx.ModelCompiler(options, model.SerializeToString()).compile_to_bytes()
    )


def spelled_out(model):
    """Each node of the NHWC domain as what it means: the standard one between transpositions."""
    nodes = []
    for node in model.graph.node:
        if node.domain != NHWC:
            nodes.append(node)
            continue
        x, y = node.input[0], node.output[0]
        node.domain, node.input[0], node.output[0] = "", f"{y}.in", f"{y}.out"
        if node.op_type == "Resize":
            nodes.append(helper.make_node("Constant", [], [f"{y}.order"], value_ints=[0, 3, 1, 2]))
            nodes.append(helper.make_node("Gather", [node.input[2], f"{y}.order"], [f"{y}.scales"]))
            node.input[2] = f"{y}.scales"
        nodes.append(helper.make_node("Transpose", [x], [f"{y}.in"], perm=[0, 3, 1, 2]))
        nodes += [node, helper.make_node("Transpose", [f"{y}.out"], [y], perm=[0, 2, 3, 1])]
    graph = helper.make_graph(nodes, "g", model.graph.input, model.graph.output, model.graph.initializer)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def checked(host, body, skipped=()):
    """The converted graph's nodes, once it has been seen to compute the same."""
    model = parse(f"g (float[n, 4, 6, 6] x) => (y) {{ {body} }}", **CONSTANTS)
    result = converted(host, model, skipped)
    nodes = [(node.op_type, node.domain) for node in result.graph.node]
    feed = {"x": random(2, 4, 6, 6)}
    assert_same(peer(spelled_out(result), feed), peer(model, feed))
    return nodes


@pytest.mark.parametrize(
    ("middle", "transpositions"),
    [
        ("b = Relu(a)", 2),
        ("r = Relu(a) b = Add(r, a)", 2),
        ("b = Add(a, x)", 2),
        ("b = Mul(channels, a)", 2),
        ("b = Add(a, columns)", 2),
        ("b = PRelu(a, channels)", 2),
        ("b = Clip(a, , half)", 2),
        ("b = Concat<axis=-2>(a, x)", 2),
        ("b = MaxPool<kernel_shape=[2, 2]>(a)", 2),
        ("g = GlobalAveragePool(a) b = Mul(a, g)", 2),
        ("b = Resize(a, , scales)", 2),
        ("q = QuantizeLinear(a, half, code) b = DequantizeLinear(q, half, code)", 2),
        ("b = Add(a, image)", 4),
        ("b = Softmax<axis=1>(a)", 4),
        ("b, i = MaxPool<kernel_shape=[2, 2]>(a)", 4),
    ],
)
def test_transpositions_cancel_between_convolutions(host, middle, transpositions):
    nodes = checked(host, f"a = {CONV}(x, w) {middle} y = {CONV}(b, w)")
    assert nodes.count(("Conv", NHWC)) == 2
    assert nodes.count(("Transpose", "")) == transpositions


def test_what_the_plugin_does_not_claim_keeps_its_layout(host):
    nodes = checked(
        host, f"a = {CONV}(x, w) b = Relu(a) y = MaxPool<kernel_shape=[2, 2]>(b)", ["Relu", "MaxPool"]
    )
    assert nodes == [("Transpose", ""), ("Conv", NHWC), ("Transpose", ""), ("Relu", ""), ("MaxPool", "")]


def test_a_quantised_convolution_stays_between_its_quantisers(host):
    body = f"""q = QuantizeLinear(x, half, code) a = DequantizeLinear(q, half, code) b = {CONV}(a, w)
               r = QuantizeLinear(b, half, code) y = DequantizeLinear(r, half, code)"""
    names = [name for name, _ in checked(host, body)]
    assert names[1:-1] == ["Transpose", "DequantizeLinear", "Conv", "QuantizeLinear", "Transpose"]


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(host, seed):
    rng = np.random.default_rng(seed)
    forms = [
        f"{CONV}({{}}, w)",
        "Tanh({})",
        "Add({}, {})",
        "Mul({}, channels)",
        "Sub(image, {})",
        "Softmax({})",
    ]
    forms += ["AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>({})", "Sum({}, {}, {})"]
    values, body = ["x", "v"], f"v = {CONV}(x, w)"
    for i in range(10):
        body += f" v{i} = " + rng.choice(forms).format(*rng.choice(values[-4:], 3))
        values.append(f"v{i}")
    nodes = checked(host, f"{body} y = Concat<axis=1>(v, v7, v8, v9)", rng.choice(["Tanh", "Add", "Mul"], 1))
    assert ("Conv", "") not in nodes


def test_the_plugin_sees_the_versions_that_onnxruntime_shows(host, peer_host, journal):
    model = parse(
        f"g (float[1, 4, 6, 6] x) => (y) {{ a = {CONV}(x, w) y = GlobalAveragePool(a) }}",
        opset=22,
        **CONSTANTS,
    )
    seen = []
    for each in (host, peer_host):
        each.session(model, claim="Conv,GlobalAveragePool,Transpose", quirks="nhwc")
        nodes = journal.details("Compile")[0]["nodes"]
        seen.append(
            [
                (node["op"], node["since"], node["outputs"][0]["shape"])
                for node in nodes
                if node["domain"] == NHWC
            ]
        )
    assert seen[0] == seen[1] == [("Conv", 11, [1, 6, 6, 4]), ("GlobalAveragePool", 1, [1, 1, 1, 4])]
