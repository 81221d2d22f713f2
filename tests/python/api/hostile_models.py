"""Small files that ask for unbounded memory, time or depth. Each function makes one."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support import parse

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]


def _nested(depth, wrap):
    """Python's protobuf limits nesting too, so this joins the bytes by itself."""

    def field(number, content):
        length, prefix = len(content), bytes([number << 3 | 2])
        while length > 127:
            length, prefix = length >> 7, prefix + bytes([length & 127 | 128])
        return prefix + bytes([length]) + content

    def body(level, node):
        graph = parse(wrap["graph"].format(level)).graph
        del graph.node[:]
        return graph.SerializeToString() + field(1, node)

    node = helper.make_node("Relu", ["x"], [f"y{depth}"]).SerializeToString()
    for level in reversed(range(depth)):
        attribute = onnx.AttributeProto(name=wrap["attribute"], type=onnx.AttributeProto.GRAPH)
        inner = attribute.SerializeToString() + field(6, body(level + 1, node))
        node = wrap["node"](level).SerializeToString() + field(5, inner)
    outermost = parse("g (float[1] x, bool c, int64 one) => (float[1] y0) {}")
    return outermost.SerializeToString() + field(7, field(1, node))


def nested_branches(depth):
    otherwise = parse("e () => (float[1] z) { w = Identity(x)  z = Neg(w) }").graph
    return _nested(
        depth,
        {
            "graph": "t () => (float[1] y{}) {{}}",
            "attribute": "then_branch",
            "node": lambda level: helper.make_node("If", ["c"], [f"y{level}"], else_branch=otherwise),
        },
    )


def nested_loops(depth):
    return _nested(
        depth,
        {
            "graph": "b (int64 i, bool go, float[1] x) => (bool go, float[1] y{}) {{}}",
            "attribute": "body",
            "node": lambda level: helper.make_node("Loop", ["one", "c", "x"], [f"y{level}"]),
        },
    )


def high_rank(rank):
    return parse("g (float[1] x) => (float y) { y = Reshape(x, shape) }", shape=np.ones(rank, np.int64))


def _doubling_calls(levels, innermost):
    """Each function calls the one before it twice."""
    functions = [helper.make_function("local", "F0", ["p"], ["q"], innermost, OPSETS)]
    for level in range(1, levels + 1):
        calls = [helper.make_node(f"F{level - 1}", [a], [b], domain="local") for a, b in ["pr", "rq"]]
        functions.append(helper.make_function("local", f"F{level}", ["p"], ["q"], calls, OPSETS))
    graph = parse(f"g (float[1] x) => (float[1] y) {{ y = local.F{levels}(x) }}").graph
    return helper.make_model(graph, opset_imports=OPSETS, functions=functions, ir_version=10)


def doubling_functions():
    return _doubling_calls(50, [helper.make_node("Neg", ["p"], ["q"])])


def functions_of_large_attributes():
    table = helper.make_node("Constant", [], ["k"], value_floats=[1.0] * 200_000)
    return _doubling_calls(15, [table, helper.make_node("Add", ["p", "k"], ["q"])])


def functions_of_many_inputs():
    return _doubling_calls(15, [helper.make_node("Sum", ["p"] * 50_000, ["q"])])


def functions_of_long_names():
    return _doubling_calls(15, [helper.make_node("Neg", ["p"], ["q"], name="n" * 1_000_000)])


def many_sparse_tensors():
    """Each is within the limit."""
    model = parse("g () => (float y) { y = Concat<axis = 0>(s0, s1) }")
    for name, size in [("s0", 1000), ("s1", 2**30)]:
        parts = numpy_helper.from_array(np.float32([1]), name), numpy_helper.from_array(np.int64([0]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [size]))
    return model


def _ending_in(last, steps, **constants):
    """The input keeps the result from being known at load."""
    return parse(f"g (int64 i) => (float y) {{ {steps}  y = Gather({last}, i) }}", **constants)


def huge_constant():
    return _ending_in("k", "k = ConstantOfShape(shape)", shape=np.int64([1 << 20, 1 << 20]))


def doubling_constant():
    steps = " ".join(f"k{i + 1} = Concat<axis = 0>(k{i}, k{i})" for i in range(45))
    return _ending_in("k45", steps, k0=np.float32([1]))


def doubling_text():
    steps = " ".join(f"k{i + 1} = StringConcat(k{i}, k{i})" for i in range(45))
    return _ending_in("k45", steps, k0=np.array(["a"], object))


def broadcast_text():
    texts = {"a": np.array([["a" * 1000]] * 1000, object), "b": np.array(["b" * 10_000] * 1000, object)}
    return _ending_in("k", "k = StringConcat(a, b)", **texts)


def many_variants_of_a_constant():
    names = [f"v{i}" for i in range(500)]
    steps = " ".join(f"{name} = LeakyRelu<alpha = {i}.5>(k)" for i, name in enumerate(names))
    sums = f"k = ConstantOfShape(shape) {steps} all = Concat<axis = 0>({', '.join(names)})"
    return _ending_in("all", sums, shape=np.int64([15_000_000]))


def places_in_a_constant():
    true = helper.make_tensor("true", TensorProto.BOOL, [1], [True])
    model = _ending_in("p", "k = ConstantOfShape(shape)  p = NonZero(k)", shape=np.int64([2] * 25))
    model.graph.node[0].attribute.append(helper.make_attribute("value", true))
    return model


def costly_convolution_of_constants():
    steps = "x = ConstantOfShape(image)  w = ConstantOfShape(kernel)  k = Conv(x, w)"
    return _ending_in("k", steps, image=np.int64([1, 1, 3000, 3000]), kernel=np.int64([1, 1, 1500, 1500]))


def costly_pool_of_constants():
    steps = "x = ConstantOfShape(image)  k = MaxPool<kernel_shape = [1500, 1500]>(x)"
    return _ending_in("k", steps, image=np.int64([1, 1, 3000, 3000]))
