"""A small valid node, with its inputs, for each schema of the standard: the backend suite's, or one below."""

import copy
import functools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from backend_cases import small_cases

UNSUPPORTED = {"Gradient", "ImageDecoder"}
SCHEMAS = sorted(
    (schema for schema in onnx.defs.get_all_schemas_with_history() if schema.name not in UNSUPPORTED),
    key=lambda schema: (schema.name, schema.since_version),
)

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
    ("y = Pad <paddings = [0, 1, 0, 1]> (x)", X),
    ('y = Cast <to = "DOUBLE"> (x)', X),
    ("y = Tile(x, n, a)", X, X[0, 0, ...], X[0, 0, ...]),
    ("y = LpPool <kernel_shape = [1, 1]> (x)", IMAGE),
    ("y = BatchNormalization <consumed_inputs = [0]> (x, s, b, m, v)", IMAGE, *[X[0, :1]] * 4),
    ("y = DFT(x, n)", X[..., None], I + 2),
    *(
        (
            f"y, h = {op} <hidden_size = 1> (x, w, r, b, n)",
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
    if any(attribute.type != schema.attributes[attribute.name].type.value for attribute in kept):
        return None
    is_complete = all(
        name in {a.name for a in kept} for name, formal in schema.attributes.items() if formal.required
    )
    fits = (
        schema.min_input <= len(node.input) <= schema.max_input
        and schema.min_output <= len(node.output) <= schema.max_output
    )
    return Seed(node, values) if is_complete and fits else None


def seeds_for(schema):
    found = [seed for seed in (fitted(seed, schema) for seed in seeds()[schema.name]) if seed]
    assert found, "no seed fits this schema"
    return found
