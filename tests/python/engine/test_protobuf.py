"""Valid protobuf that no ordinary writer lays out so. onnx's own parser is the oracle."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import sardonyx
from support import OPTIMIZED, PLAIN, assert_same, parse, peer, random

X = random(2, 3)


def field(number, *parts):
    """A field that holds the messages or bytes one after another."""

    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    content = b"".join(part if isinstance(part, bytes) else part.SerializeToString() for part in parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def load(source, level):
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = level
    return sardonyx.InferenceSession(source, options)


def output(name):
    return field(12, helper.make_empty_tensor_value_info(name))


def node(op, inputs, result, *attributes):
    return field(1, helper.make_node(op, inputs, [result]), *(field(5, *parts) for parts in attributes))


def named(name, kind):
    return onnx.AttributeProto(name=name, type=getattr(onnx.AttributeProto, kind))


def floats(*values, **fields):
    return TensorProto(float_data=values, **fields)


def shaped(*shape):
    return helper.make_tensor_type_proto(TensorProto.FLOAT, shape)


HEADER = {"dims": [3], "data_type": TensorProto.FLOAT}
SEQUENCE = helper.make_sequence_type_proto(shaped(1))
#: Each is merged into a graph that makes y from x.
ADDITIONS = {
    "graph": node("Abs", ["y"], "z") + output("z"),
    "tensor": node(
        "Constant", [], "z", [named("value", "TENSOR"), field(5, floats(1, **HEADER)), field(5, floats(2, 3))]
    )
    + output("z"),
    "tensor beside an empty string": node(
        "Constant", [], "z", [named("value", "TENSOR"), field(5, floats(1, 2, 3, **HEADER)), field(4, b"")]
    )
    + output("z"),
    "sparse tensor": field(
        15,
        field(1, floats(1, name="s", dims=[2], data_type=TensorProto.FLOAT)),
        field(1, floats(2)),
        field(2, TensorProto(dims=[2], data_type=TensorProto.INT64, int64_data=[0])),
        field(2, TensorProto(int64_data=[2])),
        onnx.SparseTensorProto(dims=[3]),
    )
    + node("Add", ["x", "s"], "z")
    + output("z"),
    "subgraph": field(5, numpy_helper.from_array(np.array(True), "yes"))
    + node(
        "If",
        ["yes"],
        "z",
        *(
            [named(name, "GRAPH"), field(6, field(2, b"g"), node(op, ["x"], op)), field(6, output(op))]
            for name, op in [("then_branch", "Abs"), ("else_branch", "Relu")]
        ),
    )
    + output("z"),
}


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
@pytest.mark.parametrize("addition", ADDITIONS.values(), ids=ADDITIONS)
def test_a_message_that_occurs_twice_is_merged(addition, level):
    data = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }").SerializeToString() + field(
        7, addition
    )
    expected = peer(onnx.load_from_string(data), {"x": X})
    assert len(expected) == 2
    assert_same(load(data, level).run(None, {"x": X}), expected)


@pytest.mark.parametrize(
    ("types", "shape"),
    [
        ([field(2, shaped(2)), field(2, shaped(3))], [2, 3]),
        ([field(2, shaped(2), shaped("n"))], [2, "n"]),
        ([field(2, shaped(7), SEQUENCE, shaped(2, 3))], [2, 3]),
        ([field(2, field(1, b"\x08\x01", field(2, field(1, b"\x08\x07", field(2, b"n")))))], ["n"]),
    ],
)
def test_types_are_merged(types, shape):
    data = parse("g () => (y) { y = Neg(x) }").SerializeToString() + field(
        7, field(11, field(1, b"x"), *types)
    )
    (declared,) = onnx.load_from_string(data).graph.input
    assert [axis.dim_param or axis.dim_value for axis in declared.type.tensor_type.shape.dim] == shape
    assert load(data, PLAIN).get_inputs()[0].shape == shape


def test_the_last_entry_of_a_key_counts():
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    for value in ["old", "new"]:
        model.metadata_props.add(key="labels", value=value)
    assert load(model.SerializeToString(), PLAIN).get_modelmeta().custom_metadata_map == {"labels": "new"}


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
@pytest.mark.parametrize(
    "entries", [[("offset", "8"), ("length", "0")], [("offset", "0"), ("offset", "8"), ("checksum", "x")]]
)
def test_external_data(tmp_path, entries, level):
    model = parse("g () => (float[2, 3] y) { y = Neg(w) }", w=X)
    (tensor,) = model.graph.initializer
    (tmp_path / "w.bin").write_bytes(bytes(8) + tensor.raw_data + bytes(8))
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in [("location", "w.bin"), *entries]:
        tensor.external_data.add(key=key, value=value)
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert_same(load(path, level).run(None, {}), [-X])
