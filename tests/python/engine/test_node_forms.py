"""A node must have the form that its opset gives its operator, and the opset must be one that we know."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import sardonyx
from sardonyx import _native
from sardonyx.capi import onnxruntime_pybind11_state as errors
from support import OPTIMIZED, PLAIN, assert_same, check, check_node, node_model, parse, peer, random, session

X = random(2, 4)
MICROSOFT, ML = "com.microsoft", "ai.onnx.ml"
at_each_level = pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])


def importing(model, opsets):
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets.items())
    return model


def with_function(body, opset=21):
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[2, 4] x) => (float[2, 4] y) {{ y = local.F <slope = 0.5> (x) }}
        <domain: "local", opset_import: ["": {opset}]> F <slope> (a) => (b) {{ b = {body} }}""")


@at_each_level
@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("ReduceMean", {"opset": 18, "axes": [1]}, "'axes' at opset 18. It became an input at opset 18"),
        ("Clip", {"opset": 13, "min": 0.0, "max": 1.0}, "'max' at opset 13. It became an input at opset 11"),
        ("Split", {"opset": 13, "split": [1, 3], "axis": 1, "outputs": 2}, "'split'.*input at opset 13"),
        ("Dropout", {"ratio": 0.1}, "'ratio'.*input at opset 12"),
        ("LeakyRelu", {"alhpa": 0.5}, "LeakyRelu node 'y0'.*'alhpa'.*Did you mean 'alpha'"),
        ("Relu", {"consumed_inputs": [0]}, "'consumed_inputs'.*removed at opset 6"),
        ("Relu", {"_note": 1}, "'_note'.*It takes none"),
        ("Shape", {"opset": 13, "start": 1}, "'start'.*added at opset 15"),
        ("MeanVarianceNormalization", {"across_channels": 1}, "'across_channels'.*removed at opset 9"),
        ("Softmax", {"flatten": 1}, "'flatten'.*It takes axis"),
        ("GlobalMaxPool", {"channels_last": 1}, "'channels_last'"),
        ("Binarizer", {"domain": ML, "treshold": 1.0}, "'treshold'.*Did you mean 'threshold'"),
        ("QuickGelu", {"domain": MICROSOFT, "beta": 1.0}, "'beta'.*It takes alpha"),
        ("Gelu", {"opset": 17, "aproximate": "tanh"}, "'aproximate'.*Did you mean 'approximate'"),
    ],
)
def test_what_the_opset_lacks_is_named(op, arguments, message, level):
    model, feed = node_model(op, [X], **arguments)
    with pytest.raises(errors.InvalidGraph, match=message):
        session(model, level)
    with pytest.raises(Exception, match="INVALID_GRAPH"):
        peer(model, feed)


def test_an_input_that_the_opset_lacks():
    model, _ = node_model("ReduceMean", [X, np.int64([1])], opset=13)
    with pytest.raises(errors.InvalidGraph, match="2 inputs, but takes at most 1 at opset 13"):
        session(model)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_two_kinds_of_padding(op):
    inputs = [random(1, 1, 4), random(1, 1, 3)]
    model, _ = node_model(op, inputs, auto_pad="VALID", pads=[1, 1])
    with pytest.raises(errors.InvalidGraph, match=r"both the auto_pad VALID and the pads \[1, 1\]"):
        session(model)
    check_node(op, inputs, auto_pad="VALID", pads=[0, 0], expected=peer(*node_model(op, inputs)))


def test_an_attribute_given_twice():
    model, _ = node_model("LeakyRelu", [X], alpha=0.5)
    model.graph.node[0].attribute.append(helper.make_attribute("alpha", 0.1))
    with pytest.raises(errors.InvalidGraph, match="'alpha' twice"):
        session(model)


@at_each_level
def test_subgraphs_and_functions_are_checked(level):
    never_taken = """g (float[2] x) => (float[2] y) {
        y = If <then_branch = t () => (a) { a = LeakyRelu <alhpa = 0.5> (x) },
                else_branch = e () => (b) { b = Neg(x) }> (no)
    }"""
    for model in [parse(never_taken, no=False), with_function("LeakyRelu <alhpa: float = @slope> (a)")]:
        with pytest.raises(errors.InvalidGraph, match="'alhpa'"):
            session(model, level)


def test_a_function_has_its_own_opset():
    model = with_function("Clip <min: float = @slope> (a)", opset=10)
    check(model, {"x": X}, expected=[np.maximum(X, 0.5)])


def refusal_by(runtime, schema):
    """Of a node with an attribute that no operator has. Both runtimes check that before the types."""
    inputs = [f"x{i}" for i in range(schema.min_input)]
    outputs = [f"y{i}" for i in range(max(schema.min_output, 1))]
    graph = helper.make_graph(
        [helper.make_node(schema.name, inputs, outputs, domain=schema.domain, bogus=1)],
        "g",
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    opsets = [helper.make_opsetid(*each) for each in {"": 17, schema.domain: schema.since_version}.items()]
    try:
        runtime.InferenceSession(
            helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()
        )
    except Exception as error:  # noqa: BLE001 (the two runtimes share no class of errors)
        return str(error)
    return ""


def test_every_operator_refuses_an_unknown_attribute_if_onnx_runtime_does():
    supported = set(_native.operator_names())
    schemas = [
        schema
        for schema in get_all_operator_schema()
        if (schema.domain, schema.name) in supported and not schema.deprecated
    ]
    assert len(schemas) > 600
    differing = [
        (schema.domain, schema.name, schema.since_version)
        for schema in schemas
        if ("Unrecognized attribute: bogus" in refusal_by(onnxruntime, schema))
        != ("no attribute 'bogus'" in refusal_by(sardonyx, schema))
    ]
    assert differing == []


def test_what_onnx_runtime_lets_through():
    check_node("LeakyRelu", [X], alpha=0.5, expected=peer, __origin="layer1")
    for op in ["LayerNormalization", "SimplifiedLayerNormalization"]:
        check_node(op, [X, random(4)], expected=peer, simplified=1, channels_last=1)


@at_each_level
@pytest.mark.parametrize(
    ("op", "domain", "newest"), [("Softmax", "", 29), ("Binarizer", ML, 5), ("Gelu", MICROSOFT, 1)]
)
def test_an_unknown_opset_is_refused_unless_allowed(op, domain, newest, level):
    model, feed = node_model(op, [X], domain=domain)
    expected = peer(model, feed)
    assert_same(session(importing(model, {domain: newest}), level).run(None, feed), expected)
    for opset in (newest + 1, 99):
        importing(model, {domain: opset})
        message = f"opset {opset} of .* up to opset {newest}.*session.allow_unknown_opsets to 1"
        with pytest.raises(errors.NotImplemented, match=message):
            session(model, level)
    for entry in [{"session.allow_unknown_opsets": "1"}, {"session.allow_released_opsets_only": "0"}]:
        assert_same(session(model, level, **entry).run(None, feed), expected)


def test_an_unknown_opset_in_a_function():
    with pytest.raises(errors.NotImplemented, match=r"opset 99 of ai\.onnx"):
        session(with_function("Relu(a)", opset=99))


def test_an_unknown_opset_that_no_node_uses():
    model, feed = node_model("Neg", [X])
    check(importing(model, {"": 21, ML: 99, MICROSOFT: 1000, "org.example": 7}), feed, expected=[-X])


def test_a_known_domain_need_not_be_imported():
    codes, scale, zero = np.uint8([1, 200]), np.float32(0.5), np.uint8(3)
    for (model, feed), opsets in [
        (node_model("QLinearAdd", [codes, scale, zero] * 2 + [scale, zero], domain=MICROSOFT), {"": 12}),
        (node_model("Binarizer", [X], domain=ML), {"": 12}),
        (node_model("Softmax", [random(2, 3, 4)]), {ML: 1}),
    ]:
        check(importing(model, opsets), feed, expected=peer)


def changed(change):
    model, _ = node_model("Neg", [X], constant=[0])
    change(model)
    return model


def move_data_to_a_missing_file(model):
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="missing.bin")


REFUSED = {
    "unknown operator": node_model("Foo", [X])[0],
    "unknown ml operator": node_model("Foo", [X], domain=ML)[0],
    "unknown microsoft operator": node_model("Foo", [X], domain=MICROSOFT)[0],
    "unknown domain": importing(node_model("Foo", [X], domain="a.b")[0], {"": 21, "a.b": 1}),
    "unknown domain, not imported": node_model("Foo", [X], domain="a.b")[0],
    "unknown opset": node_model("Neg", [X], opset=99)[0],
    "opset 0": node_model("Neg", [X], opset=0)[0],
    "no opset": changed(lambda model: model.ClearField("opset_import")),
    "no graph": changed(lambda model: model.ClearField("graph")),
    "forbidden type": node_model("Sqrt", [np.int64([1])])[0],
    "mixed types": node_model("Add", [X, np.int64([1])])[0],
    "shapes": node_model("MatMul", [X, X])[0],
    "axis": node_model("Softmax", [X], axis=5)[0],
    "too few inputs": node_model("Add", [X])[0],
    "missing attribute": node_model("Concat", [X, X])[0],
    "attribute of another kind": node_model("LeakyRelu", [X], alpha=1)[0],
    "unknown mode": node_model("Pad", [X, np.int64([0] * 4)], mode="mirror")[0],
    "undefined value": parse("g (float[1] x) => (float[1] y) { y = Neg(z) }"),
    "undefined output": parse("g (float[1] x) => (float[1] y) { z = Neg(x) }"),
    "cycle": parse("g (float[1] x) => (float[1] y) { y = Neg(z) z = Neg(y) }"),
    "value made twice": parse("g (float[1] x) => (float[1] y) { y = Neg(x) y = Abs(x) }"),
    "short tensor": changed(lambda model: setattr(model.graph.initializer[0], "raw_data", b"1234")),
    "missing data file": changed(move_data_to_a_missing_file),
}


@pytest.mark.parametrize("model", REFUSED.values(), ids=REFUSED)
def test_a_handler_written_for_onnx_runtime_catches_a_refusal(tmp_path, model):
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(Exception, match="ONNXRuntimeError") as theirs:
        onnxruntime.InferenceSession(path)
    with pytest.raises(getattr(errors, theirs.type.__name__)):
        sardonyx.InferenceSession(path)
