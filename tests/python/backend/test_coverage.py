"""Every operator, in every version from opset 6 on, runs on every element type that its schema allows.

The models are the backend suite's, or the seeds below, fitted to each schema and given each type in turn.
"""

import copy
import functools
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from backend_cases import small_cases
from support import PLAIN, session

OLDEST_OPSET = 6
UNSUPPORTED = {"Gradient", "ImageDecoder"}
#: Attributes that choose the type of an output.
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type")

X, I = np.ones((1, 2), np.float32), np.array(0)  # noqa: E741
WORD = np.array(["1"], object)
IMAGE = np.ones((1, 1, 2, 2), np.float32)
TREE = (
    "nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0], nodes_values = [0.0], "
    'nodes_modes = ["LEAF"], nodes_truenodeids = [0], nodes_falsenodeids = [0], '
    "{0}_treeids = [0], {0}_nodeids = [0], {0}_ids = [0], {0}_weights = [1.0]"
)
WEIGHTS = "coefficients = [1.0, 2.0, 3.0, 4.0]"
LABELS = ["classlabels_{} = [0, 1]", 'classlabels_strings = ["a", "b"]']
#: Nodes for what the suite lacks, and their inputs.
SEEDS = [
    ("y = Optional(x)", X),
    ("y = Optional(x)", [X]),
    ("y = OptionalGetElement(x)", X),
    ("y = OptionalGetElement(x)", [X]),
    ("y = OptionalHasElement(x)", X),
    ("y = OptionalHasElement(x)", [X]),
    ("y = Identity(x)", [X]),
    ("y = SequenceEmpty()",),
    ("y = SequenceConstruct(x)", X),
    ("y = SequenceAt(x, i)", [X], I),
    ("y = SequenceErase(x, i)", [X], I),
    ("y = SequenceLength(x)", [X]),
    ("y = ConcatFromSequence <axis = 0> (x)", [X]),
    ("y = SequenceMap <body = b (a, c) => (r) { r = Identity(a) }> (x, z)", [X], X),
    ("y = SequenceMap <body = b (a, c) => (r) { r = Identity(a) }> (x, z)", [X], [X]),
    (
        (
            "y = If <then_branch = t () => (a) { a = Identity(x) }, "
            "else_branch = e () => (b) { b = Identity(x) }> (c)"
        ),
        I == 0,
        X,
    ),
    (
        (
            "y = If <then_branch = t () => (a) { a = Identity(x) }, "
            "else_branch = e () => (b) { b = Identity(x) }> (c)"
        ),
        I == 0,
        [X],
    ),
    ("y = Loop <body = b (i, go, a) => (go, r) { r = Identity(a) }> (n, c, x)", I + 1, I == 0, X),
    ("y = Loop <body = b (i, go, a) => (go, r) { r = Identity(a) }> (n, c, x)", I + 1, I == 0, [X]),
    ("y = Scan <num_scan_inputs = 1, body = b (a) => (r) { r = Identity(a) }> (x)", X),
    ("y = Scan <num_scan_inputs = 1, body = b (a) => (r) { r = Identity(a) }> (n, x)", np.array([2]), X),
    ("y = RandomNormal <shape = [2]> ()",),
    ("y = RandomUniform <shape = [2]> ()",),
    ("y = RandomNormalLike <dtype = 1> (x)", X),
    ("y = RandomUniformLike <dtype = 1> (x)", X),
    ("y = Multinomial(x)", X),
    ("y = MaxRoiPool <pooled_shape = [1, 1]> (x, r)", IMAGE, np.float32([[0, 0, 0, 1, 1]])),
    ("y = Upsample <height_scale = 2.0, width_scale = 2.0> (x)", IMAGE),
    ("y = DFT(x, n)", X[..., None], I + 2),
    *(
        (
            f"y = {op} <hidden_size = 1> (x, w, r, b, n)",
            *(
                np.ones(shape, np.float32)
                for shape in [(1, 1, 1), (1, gates, 1), (1, gates, 1), (1, 2 * gates)]
            ),
            np.int32([1]),
        )
        for op, gates in [("RNN", 1), ("GRU", 3)]
    ),
    (
        "y = QLinearConv(x, xs, xz, w, ws, wz, ys, yz, b)",
        IMAGE.astype(np.uint8),
        X[0, 0, ...],
        I.astype(np.uint8),
        IMAGE.astype(np.uint8),
        *(X[0, 0, ...], I.astype(np.uint8)) * 2,
        np.int32([1]),
    ),
    ("y = Resize(x, s)", IMAGE, np.float32([1, 1, 2, 2])),
    ("y = Resize(x, r, s)", IMAGE, np.float32([0] * 4 + [1] * 4), np.float32([1, 1, 2, 2])),
    ("y = GroupNormalization <num_groups = 1> (x, s, b)", IMAGE, X[0, :1], X[0, :1]),
    (
        (
            'y = TfIdfVectorizer <mode = "TF", min_gram_length = 1, max_gram_length = 1, max_skip_count = 0, '
            'ngram_counts = [0], ngram_indexes = [0], pool_strings = ["1"]> (x)'
        ),
        X,
    ),
    ("y = Scaler <offset = [1.0], scale = [2.0]> (x)", X),
    ("y = Normalizer(x)", X),
    ("y = Imputer <imputed_value_floats = [1.0]> (x)", X),
    ("y = Imputer <imputed_value_int64s = [1]> (x)", X),
    ("y = FeatureVectorizer <inputdimensions = [2]> (x)", X),
    ("y = OneHotEncoder <cats_int64s = [1]> (x)", X),
    ('y = OneHotEncoder <cats_strings = ["1"]> (x)', X),
    *(('y = CategoryMapper <cats_int64s = [1], cats_strings = ["1"]> (x)', x) for x in (I, WORD)),
    *(('y = LabelEncoder <classes_strings = ["1"]> (x)', x) for x in (I, WORD)),
    *(
        (f"y = LabelEncoder <keys_{kind} = [{value}], values_{kind} = [{value}]> (x)", X)
        for kind, value in [("floats", 1.0), ("int64s", 1), ("strings", '"1"')]
    ),
    *(
        (f"y = LabelEncoder <keys_floats = [1.0], values_tensor = {name}[1] {{1}}> (x)", X)
        for name in ["double", "int16", "int32"]
    ),
    *((f'y = CastMap <cast_to = "TO_{to}"> (x)', {1: 1}) for to in ["FLOAT", "STRING", "INT64"]),
    ("y = DictVectorizer <int64_vocabulary = [1]> (x)", {1: 1}),
    ('y = DictVectorizer <string_vocabulary = ["1"]> (x)', {1: 1}),
    ("y = LinearRegressor <coefficients = [1.0, 2.0]> (x)", X),
    ("y = SVMRegressor <coefficients = [1.0, 2.0], rho = [0.0]> (x)", X),
    (f"y = TreeEnsembleRegressor <n_targets = 1, {TREE.format('target')}> (x)", X),
    *(
        (text, X)
        for labels in LABELS
        for text in [
            f"y = ZipMap <{labels.format('int64s')}> (x)",
            f"y, z = TreeEnsembleClassifier <{labels.format('int64s')}, {TREE.format('class')}> (x)",
            f"y, z = LinearClassifier <{labels.format('ints')}, {WEIGHTS}> (x)",
            f"y, z = SVMClassifier <{labels.format('ints')}, {WEIGHTS}, rho = [0.0]> (x)",
        ]
    ),
]


@dataclass(frozen=True)
class Seed:
    node: onnx.NodeProto
    #: By name: an array, a list of them or a dict.
    values: dict


@functools.cache
def seeds():
    found = defaultdict(list)
    for text, *values in SEEDS:
        node = onnx.parser.parse_node(text)
        # A value beyond the node's inputs is what its subgraphs capture.
        found[node.op_type].append(Seed(node, dict(zip([*node.input, "x"], values, strict=False))))
    for case in sorted(
        small_cases(),
        key=lambda case: sum(np.size(x) for x in case.data_sets[0][0] if isinstance(x, np.ndarray)),
    ):
        graph = onnx.load_from_string(case.model).graph
        values = dict(zip((x.name for x in graph.input), case.data_sets[0][0], strict=False))
        values |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        is_plain = all(x is not None for x in values.values()) and all(
            np.size(y) for y in case.data_sets[0][1] if not isinstance(y, list)
        )
        if len(graph.node) == 1 and is_plain and not any(a.HasField("g") for a in graph.node[0].attribute):
            found[graph.node[0].op_type].append(Seed(graph.node[0], values))
    return found


def fitted(seed, schema):
    """The seed in the form of an older schema, which has as attributes what later became inputs; or None."""
    node = copy.deepcopy(seed.node)
    node.domain = schema.domain
    values = dict(seed.values)
    newest = onnx.defs.get_schema(schema.name, domain=schema.domain).inputs
    while len(newest) >= len(node.input) > schema.max_input:
        name, value = newest[len(node.input) - 1].name.lower(), values.pop(node.input.pop(), None)
        if value is not None and value.size and name in schema.attributes:
            is_list = schema.attributes[name].type.name.endswith("S")
            node.attribute.append(
                helper.make_attribute(name, value.ravel().tolist() if is_list else value.flat[0].item())
            )
    kept = [attribute for attribute in node.attribute if attribute.name in schema.attributes]
    del node.attribute[:]
    node.attribute.extend(kept)
    is_complete = all(
        name in {a.name for a in kept} for name, formal in schema.attributes.items() if formal.required
    )
    fits = (
        schema.min_input <= len(node.input) <= schema.max_input
        and schema.min_output <= len(node.output) <= schema.max_output
    )
    return Seed(node, values) if is_complete and fits else None


def parameters(formals, names):
    """The type parameter of each value that is present. A variadic formal takes all that remain."""
    return {name: formals[min(i, len(formals) - 1)].type_str for i, name in enumerate(names) if name}


def element_of(notation):
    return getattr(onnx.TensorProto, re.findall(r"\w+", notation)[-1].upper())


def kind_of(notation):
    """Ignores `optional`, which a value that is sure to be there may lose."""
    return [word for word in re.findall(r"\w+", notation) if word not in ("optional", "tensor")]


def converted(value, notation):
    """The value with the elements that the notation names; None if it is another kind of value."""
    dtype = helper.tensor_dtype_to_np_dtype(element_of(notation))
    if isinstance(value, list) != ("seq(" in notation) or isinstance(value, dict) != ("map(" in notation):
        return None
    if isinstance(value, list):
        return [converted(item, notation.replace("seq(", "")) for item in value]
    if isinstance(value, dict):
        return {
            str(k) if "map(string" in notation else k: str(v) if dtype.kind == "O" else v
            for k, v in value.items()
        }
    if dtype == value.dtype:
        return value
    numbers = np.ones(value.shape) if value.dtype.kind in "OU" else np.nan_to_num(value.astype(np.float64))
    with np.errstate(all="ignore"):
        return np.asarray(numbers).astype(str if dtype.kind == "O" else np.float32).astype(dtype)


def notation_of(value):
    if isinstance(value, dict):
        return "map(int64, float)"
    if isinstance(value, list):
        return f"seq({notation_of(value[0])})"
    element = (
        onnx.TensorProto.STRING if value.dtype.kind == "U" else helper.np_dtype_to_tensor_dtype(value.dtype)
    )
    return f"tensor({onnx.TensorProto.DataType.Name(element).lower()})"


def type_proto(notation, value):
    kind, _, content = notation.partition("(")
    if kind == "optional":
        return helper.make_optional_type_proto(type_proto(content, value))
    tensor = helper.make_tensor_type_proto(element_of(notation), getattr(value, "shape", None))
    if kind == "map":
        return helper.make_map_type_proto(element_of(content.partition(",")[0]), tensor)
    return helper.make_sequence_type_proto(tensor) if kind == "seq" else tensor


def with_output_type(original, schema, notation):
    node = copy.deepcopy(original)
    names = [name for name in TYPE_ATTRIBUTES if name in schema.attributes]
    value = element_of(notation)
    if schema.name in ("Constant", "ConstantOfShape"):
        names, value = ["value"], numpy_helper.from_array(converted(X[0, :1], notation))
    kept = [attribute for attribute in node.attribute if attribute.name not in names]
    del node.attribute[:]
    node.attribute.extend([*kept, *(helper.make_attribute(name, value) for name in names)])
    return node


def closest(choices, value, element):
    """Of the notations, one that fits the value, with that element type if possible."""
    fitting = [c for c in choices if ("seq(" in c) == isinstance(value, list)] or choices
    own = element_of(notation_of(value))
    return min(
        fitting, key=lambda c: (element_of(c) != element, element_of(c) != own, "float)" not in c, len(c), c)
    )


def model_of(schema, node, types, feed):
    declared = [helper.make_value_info(name, type_proto(types[name], feed[name])) for name in feed]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid(
        schema.domain, max(schema.since_version, 1 if schema.domain else OLDEST_OPSET)
    )
    return helper.make_model(helper.make_graph([node], schema.name, declared, results), opset_imports=[opset])


def variants(schema, fitted_seeds, parameter, notation):
    """Models and feeds that give the parameter that type, and the outputs that should then have it."""
    allowed = {
        constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints
    }
    for seed in fitted_seeds:
        inputs = parameters(schema.inputs, seed.node.input)
        outputs = [name for name, p in parameters(schema.outputs, seed.node.output).items() if p == parameter]
        is_input = parameter in inputs.values()
        # The prose often ties parameters together that the schema leaves free, so the others may follow.
        for element in (None, element_of(notation)) if is_input or outputs else ():
            types = {}
            for name, value in seed.values.items():
                own = inputs.get(name, parameter)
                types[name] = (
                    notation if own == parameter else closest(allowed.get(own, [own]), value, element)
                )
            feed = {name: converted(value, types[name]) for name, value in seed.values.items()}
            if all(value is not None for value in feed.values()):
                node = (
                    seed.node if is_input and not element else with_output_type(seed.node, schema, notation)
                )
                yield model_of(schema, node, types, feed), feed, outputs


def failure(schema, fitted_seeds, parameter, notation):
    """Why no model with that type runs, or None if one does."""
    reasons = []
    for model, feed, outputs in variants(schema, fitted_seeds, parameter, notation):
        try:
            loaded = session(model, PLAIN)
            loaded.run(None, feed)
        except Exception as error:  # noqa: BLE001
            reasons.append(str(error))
        else:
            types = [output.type for output in loaded.get_outputs() if output.name in outputs]
            if all(kind_of(found) == kind_of(notation) for found in types):
                return None
            reasons.append(f"it gives {types}")
    return reasons[0] if reasons else "no seed has this parameter"


def is_current_from_opset_6(schema):
    return (
        schema.domain
        or schema.since_version >= OLDEST_OPSET
        or onnx.defs.get_schema(schema.name, OLDEST_OPSET).since_version == schema.since_version
    )


SCHEMAS = sorted(
    (
        s
        for s in onnx.defs.get_all_schemas_with_history()
        if s.name not in UNSUPPORTED and is_current_from_opset_6(s)
    ),
    key=lambda schema: (schema.name, schema.since_version),
)


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: f"{schema.name}-{schema.since_version}")
def test_every_type_runs(schema):
    fitted_seeds = [seed for seed in (fitted(seed, schema) for seed in seeds()[schema.name]) if seed]
    assert fitted_seeds, "no seed fits this schema"
    failures = defaultdict(list)
    for constraint in schema.type_constraints:
        for notation in constraint.allowed_type_strs:
            if reason := failure(schema, fitted_seeds, constraint.type_param_str, notation):
                failures[constraint.type_param_str].append((notation, reason))
    assert not failures, "\n".join(
        f"{p}: {' '.join(n for n, _ in found)}: {found[0][1]}" for p, found in failures.items()
    )
