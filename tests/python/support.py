"""Builds small models, and checks Sardonyx on them against a known answer."""

import functools
import re

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import sardonyx
from sardonyx import _native

LEVELS = sardonyx.GraphOptimizationLevel
PLAIN, OPTIMIZED = LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL


def random(*shape, dtype=np.float32, seed=0):
    """Normally distributed values, the same for the same arguments."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def _opsets(opset, ml_opset=3):
    domains = {"": opset, "ai.onnx.ml": ml_opset, "com.microsoft": 1}
    return [helper.make_opsetid(domain, version) for domain, version in domains.items()]


def parse(text, *, opset=21, **constants):
    """A model from a graph in ONNX's text syntax. Keyword arguments become initializers."""
    graph = onnx.parser.parse_graph(text)
    graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return helper.make_model(graph, opset_imports=_opsets(opset), ir_version=10)


def node_model(
    op, inputs, *, constant=(), outputs=1, opset=21, ml_opset=3, domain="", symbolic=False, **attributes
):
    """A model of one node, and its feed.

    `inputs` are arrays, or None where left out; those at the positions `constant` become initializers.
    """
    arrays = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    feed = {name: x for name, x in arrays.items() if int(name[1:]) not in constant}
    results = [f"y{i}" for i in range(outputs)]
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if symbolic else x.shape
            )
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feed],
    )
    return helper.make_model(graph, opset_imports=_opsets(opset, ml_opset), ir_version=10), feed


def in_own_format(model):
    """The model as one of Sardonyx's own format, whose nodes may have the optimiser's attributes."""
    model.opset_import.append(helper.make_opsetid("ai.sardonyx", 1))
    return model


def session(model, level=OPTIMIZED, threads=1, **config):
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = threads
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    return sardonyx.InferenceSession(model.SerializeToString(), options)


def _on_shared_pool(model, threads):
    # Workers that spun would keep the cores from those with work.
    sardonyx.set_global_thread_pool_sizes(threads, 0)
    try:
        return session(model, threads=0, **{"session.intra_op.allow_spinning": "0"})
    finally:
        sardonyx.set_global_thread_pool_sizes(0, 0)


@functools.cache
def _keep_pool(threads):
    return _on_shared_pool(parse("g (float x) => (float y) { y = Neg(x) }"), threads)


def session_on_lasting_pool(model, threads):
    """Starting 64 threads for each session would take longer than most tests."""
    _keep_pool(threads)
    return _on_shared_pool(model, threads)


def reference(model, feed):
    """What onnx.reference computes."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feed)


def peer(model, feed):
    """What ONNX Runtime computes without its optimiser: the oracle for com.microsoft operators."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_same(actual, expected, tolerance=1e-5):
    """Equal in type and shape. Floats agree to `tolerance` times the largest finite expected value."""
    if isinstance(expected, (list, tuple)):
        for a, e in zip(actual, expected, strict=True):
            assert_same(a, e, tolerance)
        return
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "OU":
        assert actual.tolist() == expected.tolist()
        return
    assert actual.dtype == expected.dtype
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def assert_same_bits(actual, expected):
    """As `assert_same` with no tolerance, and zeros have the same sign."""
    if isinstance(expected, list):
        for a, e in zip(actual, expected, strict=True):
            assert_same_bits(a, e)
    elif actual.dtype.kind == "O" or actual.tobytes() != expected.tobytes():
        assert_same(actual, expected, 0)
        # Only a NaN's sign and payload may differ: they hang on the order of an instruction's operands.
        if "float" in actual.dtype.name:
            a, e = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_array_equal(np.signbit(a[a == 0]), np.signbit(e[e == 0]))
    else:
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def on_checked(model, feed, outputs):
    """Where recorder.py listens."""


def check(model, *feeds, expected=reference, tolerance=1e-5):
    """Runs the feeds through one session with the optimiser off and one with it on.

    `expected` is a list of outputs, or a function of model and feed. Any number of threads must give the
    same bits.
    """
    plain, optimized = session(model, PLAIN), session(model)
    threaded = [session_on_lasting_pool(model, threads) for threads in (3, 8, 64)]
    for feed in feeds or [{}]:
        wanted = expected(model, feed) if callable(expected) else expected
        assert_same(plain.run(None, feed), wanted, tolerance)
        outputs = optimized.run(None, feed)
        assert_same(outputs, wanted, tolerance)
        for each in threaded:
            assert_same_bits(each.run(None, feed), outputs)
        on_checked(model, feed, outputs)


def check_node(op, inputs, *, expected=reference, tolerance=1e-5, **model_arguments):
    """`check` for one node, with fixed and with symbolic input shapes."""
    model, feed = node_model(op, inputs, **model_arguments)
    wanted = expected(model, feed) if callable(expected) else expected
    check(model, feed, expected=wanted, tolerance=tolerance)
    symbolic, _ = node_model(op, inputs, symbolic=True, **model_arguments)
    assert_same(session(symbolic).run(None, feed), wanted, tolerance)


def run_node(op, inputs, **model_arguments):
    model, feed = node_model(op, inputs, **model_arguments)
    return session(model).run(None, feed)


def optimized_graph(model):
    """The text that `sardonyx inspect --optimized` prints."""
    return _native.print_optimized_graph(model.SerializeToString(), _native.Options())


def operators(model):
    """The short names of the operators that remain after optimisation, in order."""
    return re.findall(r" = ([\w.]+)\(", optimized_graph(model))


def check_rewritten(model, *feeds, tolerance=1e-5):
    """`check` against the plain run. A NaN in the first input must then reach the same results in both."""
    plain, optimized = session(model, PLAIN), session(model)
    check(model, *feeds, expected=lambda _, feed: plain.run(None, feed), tolerance=tolerance)
    name, x = next(iter(feeds[0].items()))
    if x.dtype.kind == "f" and x.size:
        spoilt = x.copy()
        spoilt.flat[x.size * 3 // 7] = np.nan
        feed = {**feeds[0], name: spoilt}
        assert_same(optimized.run(None, feed), plain.run(None, feed), tolerance)
