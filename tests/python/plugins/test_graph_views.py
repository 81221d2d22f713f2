"""A plugin sees what ONNX Runtime would show it."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import parse, random

INTERFACE = "(float[1,2,4,4] x, float[1,2,4,2] pairs, float[n] z) => (y)"
INTS = np.array([1], np.int64)

#: Every form that the reader upgrades, and the operators that the CPU expands or widens.
MODELS = {
    "reductions": (11, "a = ReduceSum<axes=[1]>(x) b = ReduceMean<axes=[2]>(a) y = ReduceMax(b)", {}),
    "reductions of opset 13": (13, "a = ReduceSum(x, k) y = ReduceMean<axes=[2]>(a)", {"k": INTS}),
    "squeezing": (11, "a = Unsqueeze<axes=[0]>(x) y = Squeeze<axes=[1]>(a)", {}),
    "split": (11, "a, b = Split<axis=2, split=[1,3]>(x) c, d = Split<axis=3>(a) y = Add(c, d)", {}),
    "even split": (13, "a, b = Split<axis=2>(x) y = Add(a, b)", {}),
    "slice": (9, "a = Slice<starts=[1], ends=[3], axes=[2]>(x) y = Slice<starts=[0], ends=[1]>(a)", {}),
    "clip": (10, "a = Neg(x) b = Clip<min=-1.5, max=6.0>(a) y = Clip<max=2.0>(b)", {}),
    "clip by inputs": (11, "y = Clip(x, , top)", {"top": np.float32(2)}),
    "pad": (10, "a = Neg(x) y = Pad<pads=[0,0,1,1,0,0,1,1], value=0.25>(a)", {}),
    "top k": (9, "y, i = TopK<k=2>(x)", {}),
    "dft": (17, "y = DFT<axis=2>(pairs)", {}),
    "softmax": (11, "a = Softmax(x) b = LogSoftmax<axis=-1>(a) y = Hardmax<axis=2>(b)", {}),
    "new softmax": (13, "y = Softmax(x)", {}),
    "upsample 7": (7, "y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x)", {}),
    "upsample 9": (9, 'y = Upsample<mode="linear">(x, s)', {"s": np.float32([1, 1, 2, 2])}),
    "resize 10": (10, "y = Resize(x, s)", {"s": np.float32([1, 1, 2, 2])}),
    "resize 13": (13, "y = Resize(x, , s)", {"s": np.float32([1, 1, 2, 2])}),
    "scatter": (9, "y = Scatter(x, i, x)", {"i": np.zeros((1, 2, 4, 4), np.int64)}),
    "grid sample": (
        16,
        'a = GridSample(x, g) y = GridSample<mode="bicubic">(a, g)',
        {"g": random(1, 2, 2, 2)},
    ),
    "roi align": (10, "y = RoiAlign(x, r, i)", {"r": np.float32([[0, 0, 2, 2]]), "i": INTS * 0}),
    "window": (17, "n = Size(z) w = HammingWindow(n) y = Mul(x, w)", {}),
    "gemm": (13, "a = Flatten<axis=3>(x) y = Gemm<transB=1>(a, w)", {"w": random(1, 4)}),
    "conv": (11, "a = Conv<pads=[1,1,1,1]>(x, w) b = LRN<size=3>(a) y = Relu(b)", {"w": random(2, 2, 3, 3)}),
    "einsum": (12, 'y = Einsum<equation="abij,abjk->abik">(x, x)', {}),
    "microsoft": (17, "a = com.microsoft.QuickGelu(x) y = com.microsoft.FusedMatMul(a, x)", {}),
    "quantised": (
        21,
        "q = QuantizeLinear(x, s) a = DequantizeLinear(q, s) b = DequantizeLinear(w, s) y = Mul(a, b)",
        {"s": np.float32(0.5), "w": np.int8([1, 2, 3, 4])},
    ),
}


def model_named(name):
    opset, nodes, constants = MODELS[name]
    return named(parse(f"g {INTERFACE} {{ {nodes} }}", opset=opset, **constants))


def named(model):
    def name_nodes(graph):
        for node in graph.node:
            node.name = "to_" + "_".join(filter(None, node.output))
            for attribute in node.attribute:
                name_nodes(attribute.g)

    name_nodes(model.graph)
    return model


def unoptimized(host):
    options = host.module.SessionOptions()
    options.graph_optimization_level = host.module.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return options


def shown(host, journal, model, event="GetCapability", **options):
    host.session(model, options=unoptimized(host), fallback=True, **{"claim": "none", **options})
    return journal.details(event)


def comparable(view, shapes=True):
    """Without what ONNX leaves open: ids, the order of lists that have none, and the opsets not in use."""
    if isinstance(view, list):
        return [comparable(item, shapes) for item in view]
    if not isinstance(view, dict):
        return view
    view = {key: comparable(value, shapes) for key, value in view.items() if key != "id"}
    for key in view.keys() & {"consumers", "initializers", "captures", "nodes"}:
        view[key].sort(key=lambda item: item["name"] if isinstance(item, dict) else item)
    if "opsets" in view:
        view["opsets"] = view["opsets"][""]
    if not shapes:
        view.pop("shape", None)
    return view


@pytest.mark.parametrize("name", MODELS)
def test_nodes_have_the_form_of_the_models_opset(host, peer_host, journal, name):
    model = model_named(name)
    (ours,), theirs = shown(host, journal, model), shown(peer_host, journal, model)[0]
    assert [node["op"] for node in ours["nodes"]] == [node.op_type for node in model.graph.node]
    # ONNX infers no sizes for these, and Sardonyx does.
    shapes = name not in {"window", "microsoft"}
    assert comparable(ours, shapes) == comparable(theirs, shapes)


def test_half_precision_is_not_widened(host, journal):
    model = parse(
        "g (float16[4] x) => (y) { a = Exp(w) b = Add(x, a) y = Relu(b) }", w=np.ones(4, np.float16)
    )
    host.session(model, fallback=True, claim="none")
    (view,) = journal.details("GetCapability")
    assert [(node["op"], node["outputs"][0]["type"]) for node in view["nodes"]] == [
        (op, TensorProto.FLOAT16) for op in ("Exp", "Add", "Relu")
    ]


def test_constants_are_folded_and_four_bit_weights_stay_packed(host, journal):
    model = parse(
        "g (float[4] x) => (y) { n = Shape(x) a = Reshape(x, n) b = DequantizeLinear(w, s) y = Add(a, b) }",
        s=np.float32(1),
    )
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.UINT4, [4], [1, 2, 3, 4]))
    host.session(model, fallback=True, claim="none")
    (view,) = journal.details("GetCapability")
    assert [node["op"] for node in view["nodes"]] == ["Reshape", "DequantizeLinear", "Add"]
    constants = {value["name"]: bytes(value["bytes"]) for value in view["initializers"]}
    assert (constants["n"], constants["w"]) == (np.int64(4).tobytes(), b"\x21\x43")


BRANCHES = """g (bool c, float[4] x, float[4] z) => (float[4] y) {
    n = Neg(x)
    y = If(c) <then_branch = a () => (float[4] t) { t = Add(n, z) },
               else_branch = b () => (float[4] e) { e = Identity(n) }>
}"""


def test_subgraphs_capture_outer_values_by_name(host, peer_host, journal):
    model = named(parse(BRANCHES))
    ours, theirs = (
        next(view for view in shown(each, journal, model) if view["parent"] is None)
        for each in (host, peer_host)
    )
    assert comparable(ours) == comparable(theirs)


def test_an_output_that_is_left_out_is_null(host, journal):
    model = parse("g (float[3,1,2] x) => (h) { , h = RNN<hidden_size=2>(x, w, w) }", w=random(1, 2, 2))
    ((node,),) = (view["nodes"] for view in shown(host, journal, model))
    assert (node["outputs"][0], node["outputs"][1]["name"]) == (None, "h")
    assert node["attributes"]["activations"] == ["Tanh", "Tanh"]


def test_inlined_functions_get_unique_names(host, journal):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[4] x) => (y) { a = local.Twice(x) y = local.Twice(a) }
        <domain: "local", opset_import: ["": 18]>
        Twice (p) => (q) { [first] inner = Neg(p) [second] q = Exp(inner) }""")
    (view,) = shown(host, journal, model)
    assert len({node["name"] for node in view["nodes"]}) == 4
    assert len({node["outputs"][0]["name"] for node in view["nodes"]}) == 4


def test_a_node_that_the_opset_cannot_express_is_never_given_to_the_plugin(host, journal):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 11, "local": 1]>
        g (float[2,3,4] x) => (y) { y = local.Newer(x) }
        <domain: "local", opset_import: ["": 13]>
        Newer (p) => (q) { q = Softmax<axis=1>(p) }""")
    session = host.session(model, fallback=True, claim="Softmax,Opaque")
    (view,) = journal.details("GetCapability")
    assert [(node["domain"], node["op"]) for node in view["nodes"]] == [("ai.sardonyx", "Opaque")]
    (row,) = session.placement()
    assert row.provider == "CPUExecutionProvider"
    assert "the model's opset has no such node" in row.reason


SPLIT = "g (float[4] x, float[4] z) => (float[4] y) { n = Neg(x) a = Add(z, n) b = Mul(a, w) y = Sub(b, a) }"


@pytest.mark.parametrize("quirks", ["drop", "keep"])
def test_the_graph_to_compile_is_the_group(host, peer_host, journal, quirks):
    model = named(parse(SPLIT, w=random(4)))
    (ours,), (theirs,) = (
        shown(each, journal, model, "Compile", claim="Add,Mul", quirks=quirks) for each in (host, peer_host)
    )
    for view in (ours, theirs):
        view["outputs"].sort(key=lambda value: value["name"])
    assert comparable(ours) == comparable(theirs)


def test_a_view_of_some_nodes(host, journal):
    model = named(parse(SPLIT, w=random(4)))
    (view,) = shown(host, journal, model, "GetGraphView", claim="Add,Mul", quirks="view")
    names = {
        key: [item["name"] for item in view[key]] for key in ("inputs", "outputs", "initializers", "nodes")
    }
    assert names == {
        "inputs": ["z", "n"],
        "outputs": ["a", "b"],
        "initializers": ["w"],
        "nodes": ["to_a", "to_b"],
    }


def test_nodes_keep_their_ids_and_the_model_its_path(host, journal, tmp_path):
    onnx.save(named(parse(SPLIT, w=random(4))), tmp_path / "model.onnx")
    host.session(tmp_path / "model.onnx", fallback=True)
    views = dict(journal.read())
    offered, compiled = (
        {n["name"]: n["id"] for n in views[e]["nodes"]} for e in ("GetCapability", "Compile")
    )
    assert len(set(offered.values())) == 4
    assert compiled == {name: offered[name] for name in ("to_a", "to_b")}
    assert views["Compile"]["path"] == str(tmp_path / "model.onnx")
