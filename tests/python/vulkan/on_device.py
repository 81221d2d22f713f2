"""Runs models on the Vulkan provider, under the validation layer, and compares them with the CPU.

Each message of the layer becomes an error of the call that caused it: tests/cpp/vulkan_test.cc shows that.
"""

import contextlib
import os

import sardonyx
from support import OPTIMIZED, PLAIN, assert_same, assert_same_bits, node_model
from support import session as cpu_session

# Read when a process opens its first device, which is after pytest has imported every test.
os.environ["SARDONYX_VULKAN_VALIDATION"] = "1"
os.environ.setdefault("LP_NUM_THREADS", "1")

VULKAN, CPU = "VulkanExecutionProvider", "CPUExecutionProvider"
WITH_AND_WITHOUT_SUBGROUPS = ({"subgroups": 1}, {"subgroups": 0})


def session(model, level=OPTIMIZED, providers=(VULKAN,)):
    """Without the CPU among the providers, loading fails unless Vulkan takes every node."""
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    return sardonyx.InferenceSession(source, options, providers=list(providers))


def check(model, *feeds, tolerance=1e-5, level=OPTIMIZED, options=None):
    """One Vulkan session must give, for each feed in turn, what the CPU gives without its optimiser."""
    device, cpu = session(model, level, [(VULKAN, options or {})]), cpu_session(model, PLAIN)
    for feed in feeds:
        assert_same(device.run(None, feed), cpu.run(None, feed), tolerance)


def check_node(op, *inputs, tolerance=1e-5, options=None, **model_arguments):
    model, feed = node_model(op, inputs, symbolic=True, **model_arguments)
    check(model, feed, tolerance=tolerance, options=options)


def check_same_bits(model, feed, *options):
    """Each set of the provider's options must give what the CPU gives, and the same bits as the others."""
    first, *others = (session(model, providers=[(VULKAN, each)]).run(None, feed) for each in options)
    assert_same(first, cpu_session(model, PLAIN).run(None, feed))
    for results in others:
        assert_same_bits(results, first)


def on_device(array):
    return sardonyx.OrtValue.ortvalue_from_numpy(array, "vulkan")


@contextlib.contextmanager
def copies_of(loaded):
    """Gives a list that ends up with the bytes that the session has copied meanwhile, up and down."""
    before, copied = loaded.copied_bytes(), []
    yield copied
    copied += [now - then for now, then in zip(loaded.copied_bytes(), before, strict=True)]
