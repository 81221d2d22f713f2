"""Every operator, in every version, runs on every element type that its schema allows.

Each schema's seeds are given each type in turn.
"""

import copy
import re
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from schema_seeds import SCHEMAS, X, seeds_for
from support import PLAIN, session

#: Attributes that choose the type of an output.
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type")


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
    if schema.name == "Cast" and schema.since_version == 1:
        value = onnx.TensorProto.DataType.Name(value)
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
    opset = helper.make_opsetid(schema.domain, schema.since_version)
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


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: f"{schema.name}-{schema.since_version}")
def test_every_type_runs(schema):
    fitted_seeds = seeds_for(schema)
    failures = defaultdict(list)
    used = {formal.type_str for formal in [*schema.inputs, *schema.outputs]}
    for constraint in (each for each in schema.type_constraints if each.type_param_str in used):
        for notation in constraint.allowed_type_strs:
            if reason := failure(schema, fitted_seeds, constraint.type_param_str, notation):
                failures[constraint.type_param_str].append((notation, reason))
    assert not failures, "\n".join(
        f"{p}: {' '.join(n for n, _ in found)}: {found[0][1]}" for p, found in failures.items()
    )
