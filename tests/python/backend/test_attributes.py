"""Every attribute of every schema is read by its operator, unless it is listed here as having no effect.

An attribute is given a value of a kind that none has. If anything reads it, the error names it.
"""

import copy

import onnx
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import sardonyx
from operator_docs import operators
from schema_seeds import SCHEMAS, seeds_for
from support import PLAIN, random, session

#: By operator; "*" is any.
WITHOUT_EFFECT = {
    # Hints on how to compute a result, or on what the shapes already tell.
    "*": "consumed_inputs output_sequence is_test broadcast nodes_hitrates nodes_hitrates_as_tensor",
    "BatchNormalization": "spatial",
    "EmbedLayerNormalization": "mask_index_type",
    "GatedDeltaNet": "chunk_size",
    "MatMulBnb4": "training_mode",
    "WhisperBeamSearch": "decoder_output_cross_qk",
    "LinearAttention": "chunk_size",
    # Halves are always computed as float, and doubles as double.
    "Attention": "softmax_precision",
    "GroupNormalization": "stash_type",
    "Range": "stash_type",
    # Before opset 12 only training drops anything, and an order that is left open may be the sorted one.
    "Dropout": "ratio",
    "TopK": "sorted",
    # These are for the plugin that compiled the node.
    "EPContext": "main_context max_size partition_name notes hardware_architecture ep_sdk_version "
    "ep_cache_context embed_mode onnx_model_filename",
    # These describe inputs that are refused.
    "VarlenCausalConvWithState": "delta_offset group_size",
    # ONNX Runtime's results do not depend on these.
    "LinearClassifier": "multi_class",
    "MRotaryEmbedding": "is_packed_batching",
    "RotaryEmbedding": "scale is_packed_batching",
}
#: ONNX Runtime's optimiser never gives these to a pool on the CPU, and we refuse them by name.
REFUSED = {"com.ms.internal.nhwc": "activation activation_params"}
BLOCKED = "com.microsoft.nchwc"
#: Some attributes are read only beside others.
COMPANIONS = {
    **{op: {"broadcast": 1} for op in ["Add", "Sub", "Mul", "Div", "Pow"]},
    **{op: {"broadcast": 1} for op in ["And", "Or", "Xor", "Equal", "Greater", "Less"]},
    "CastMap": {"map_form": "SPARSE"},
    "FusedGemm": {"activation": "Selu"},
    "ParametricSoftplus": {"beta": 1.0},
    "ScaledTanh": {"beta": 1.0},
    "SVMClassifier": {"vectors_per_class": [1, 1], "support_vectors": [1.0] * 4},
    "SVMRegressor": {"n_supports": 2, "support_vectors": [1.0] * 4},
}
#: Enough for ONNX Runtime's own operators to load.
REQUIRED = {
    "num_heads": 1,
    "kv_num_heads": 1,
    "q_num_heads": 1,
    "sparse_block_size": 16,
    "kernel_shape": [1],
    "K": 16,
    "N": 1,
    "block_size": 16,
    "axis": 0,
    "axes": [0],
    "keepdims": 1,
    "opset": 13,
    "mark": 0,
    "mincharnum": 1,
    "pad_value": "#",
    **dict.fromkeys(["hidden_size", "size", "top_k", "n_head_per_ngram"], 1),
    **dict.fromkeys(["eos_token_id", "pad_token_id", "pad_id", "packed_type"], 0),
    "max_ngram_size": 2,
    "border": [0] * 4,
}


def input_of(name, value):
    if isinstance(value, dict):
        floats = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
        return helper.make_value_info(name, helper.make_map_type_proto(onnx.TensorProto.INT64, floats))
    if isinstance(value, list):
        return helper.make_tensor_sequence_value_info(name, onnx.TensorProto.FLOAT, None)
    element = (
        onnx.TensorProto.STRING if value.dtype.kind == "U" else helper.np_dtype_to_tensor_dtype(value.dtype)
    )
    return helper.make_tensor_value_info(name, element, value.shape)


def standard_nodes(schema):
    return [(seed.node, [input_of(*item) for item in seed.values.items()]) for seed in seeds_for(schema)]


def peer_nodes(schema):
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    inputs = []
    for i in range(
        max(schema.min_input, {"QLinearConcat": 5, "DynamicQuantizeLSTM": 12}.get(schema.name, 0))
    ):
        parameter = schema.inputs[min(i, len(schema.inputs) - 1)].typeStr
        types = allowed.get(parameter, [parameter])
        is_code = schema.name == "QLinearConcat" and i in (2, 4)
        element = "float" if "tensor(float)" in types and not is_code else max(types)[len("tensor(") : -1]
        shape = [None] * 3 if schema.name == "NhwcFusedConv" else None
        inputs.append(
            helper.make_tensor_value_info(f"x{i}", getattr(onnx.TensorProto, element.upper()), shape)
        )
    attributes = {name: value for name, value in REQUIRED.items() if name in schema.attributes}
    outputs = [f"y{i}" for i in range(max(schema.min_output, 1))]
    return [(helper.make_node(schema.name, [x.name for x in inputs], outputs, **attributes), inputs)]


def among_blocks(node):
    """A graph in which the node reads and writes images in blocks, as it must."""
    usual = {
        "Conv": {"activation": "LeakyRelu", "activation_params": [0.1]},
        "ReorderOutput": {"channels": 16},
        "Upsample": {"scales": [1, 1, 2, 2]},
    }.get(node.op_type, {})
    given = {attribute.name for attribute in node.attribute}
    node.attribute.extend(helper.make_attribute(*item) for item in usual.items() if item[0] not in given)
    before, after = [], []
    if node.op_type != "ReorderInput":
        before = [helper.make_node("ReorderInput", ["image"], ["x0"], domain=BLOCKED)]
    if node.op_type != "ReorderOutput":
        after = [helper.make_node("ReorderOutput", ["y0"], ["result"], domain=BLOCKED, channels=16)]
    nodes = [*before, node, *after]
    return helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(nodes[0].input[0], onnx.TensorProto.FLOAT, [1, 16, 4, 4])],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [onnx.numpy_helper.from_array(random(16, 16, 1, 1), "x1")],
    )


def is_read(name, schema, node, inputs):
    changes = {**COMPANIONS.get(schema.name, {}), name: onnx.TypeProto() if name != "type" else 1}
    node = copy.deepcopy(node)
    node.domain = schema.domain
    kept = [attribute for attribute in node.attribute if attribute.name not in changes]
    del node.attribute[:]
    node.attribute.extend([*kept, *(helper.make_attribute(*change) for change in changes.items())])
    outputs = [helper.make_empty_tensor_value_info(output) for output in node.output if output]
    model = helper.make_model(
        among_blocks(node) if schema.domain == BLOCKED else helper.make_graph([node], "g", inputs, outputs),
        opset_imports=[helper.make_opsetid(schema.domain, schema.since_version)],
    )
    try:
        session(model, PLAIN)
    except sardonyx.Error as error:
        is_refused = name in REFUSED.get(schema.domain, "").split()
        return (f"has no attribute '{name}'" if is_refused else f"the attribute '{name}' must be") in str(
            error
        )
    return False


def cases():
    standard = {(schema.domain, schema.name, schema.since_version) for schema in SCHEMAS}
    supported = operators()
    found = [(schema, standard_nodes) for schema in SCHEMAS if schema.name != "Constant"]
    found += [
        (schema, peer_nodes)
        for schema in get_all_operator_schema()
        if schema.name in supported[schema.domain or "ai.onnx"]
        and (schema.domain, schema.name, schema.since_version) not in standard
    ]
    return [
        pytest.param(schema, nodes, id=f"{schema.domain}.{schema.name}-{schema.since_version}")
        for schema, nodes in found
        if schema.attributes
    ]


@pytest.mark.parametrize(("schema", "nodes"), cases())
def test_every_attribute_is_read(schema, nodes):
    excused = f"{WITHOUT_EFFECT['*']} {WITHOUT_EFFECT.get(schema.name, '')}".split()
    candidates = nodes(schema)
    unread = [
        name
        for name, attribute in schema.attributes.items()
        if name not in excused
        and attribute.type.name != "GRAPH"
        and not any(is_read(name, schema, *candidate) for candidate in candidates)
    ]
    assert not unread
