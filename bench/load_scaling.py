"""Prints how the CPU time and peak memory of loading a graph and running it once grow with its nodes."""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

import sardonyx
from sardonyx._system import usage

#: Ten times the nodes may cost this many times as much: larger tables miss the cache more often.
MOST_GROWTH = 25

Nodes = Iterator[NodeProto]


def node(op: str, inputs: list[str], output: str, **attributes: object) -> NodeProto:
    return helper.make_node(op, inputs, [output], **attributes)  # type: ignore[arg-type]


def constant(name: str, value: object) -> NodeProto:
    return node("Constant", [], name, value=numpy_helper.from_array(np.asarray(value)))


def chain(count: int) -> Nodes:
    """One chain"""
    for i in range(count):
        op = ["Tanh", "Neg", "Softmax", "Relu"][i % 4]
        yield node(op, [f"v{i - 1}" if i else "x"], "out" if i == count - 1 else f"v{i}")


def elementwise(count: int) -> Nodes:
    """One chain that fuses throughout"""
    for i in range(count):
        yield node(
            ["Add", "Mul"][i % 2], [f"v{i - 1}" if i else "x", "x"], "out" if i == count - 1 else f"v{i}"
        )


def wide(count: int) -> Nodes:
    """Branches from one input to one Concat"""
    for i in range(count):
        yield node("LeakyRelu", ["x"], f"v{i}", alpha=i + 2.0)
    yield node("Concat", [f"v{i}" for i in range(count)], "out", axis=0)


def outputs(count: int) -> Nodes:
    """Branches that are each an output"""
    for i in range(count // 2):
        yield node("Elu", ["x"], f"v{i}", alpha=i + 2.0)
        yield node("Identity", [f"v{i}"], f"out{i}")


def constants(count: int) -> Nodes:
    """Layers with constants to fold and pack"""
    layers = count // 5
    for i in range(layers):
        yield constant(f"w{i}", np.full((4, 4), 1 / (i + 4), np.float32))
        yield constant(f"b{i}", np.full(4, i, np.float32))
        yield node("Transpose", [f"w{i}"], f"t{i}")
        yield node("MatMul", [f"v{i - 1}" if i else "x", f"t{i}"], f"p{i}")
        yield node("Add", [f"p{i}", f"b{i}"], "out" if i == layers - 1 else f"v{i}")


def reshapes(count: int) -> Nodes:
    """Reshapes and transpositions by computed shapes"""
    layers = count // 4
    for i in range(layers):
        previous = f"v{i - 1}" if i else "x"
        yield node("Shape", [previous], f"s{i}")
        yield node("Transpose", [previous], f"t{i}")
        yield node("Sin", [f"t{i}"], f"e{i}")
        yield node("Reshape", [f"e{i}", f"s{i}"], "out" if i == layers - 1 else f"v{i}")


def branches(count: int) -> Nodes:
    """If nodes in a row"""
    layers = count // 3
    yield node("ReduceMax", ["x"], "largest", keepdims=0)
    yield node("Cast", ["largest"], "condition", to=onnx.TensorProto.BOOL)
    for i in range(layers):
        bodies = {
            name: helper.make_graph(
                [node(op, [f"v{i - 1}" if i else "x"], "r")],
                name,
                [],
                [helper.make_empty_tensor_value_info("r")],
            )
            for name, op in [("then_branch", "Sin"), ("else_branch", "Cos")]
        }
        yield node("If", ["condition"], "out" if i == layers - 1 else f"v{i}", **bodies)


GRAPHS: dict[str, Callable[[int], Nodes]] = {
    make.__name__: make for make in (chain, elementwise, wide, outputs, constants, reshapes, branches)
}


def model_of(nodes: Nodes) -> onnx.ModelProto:
    graph = helper.make_graph(list(nodes), "g", [helper.make_tensor_value_info("x", 1, ["n", 4])], [])
    names = [each.output[0] for each in graph.node if each.output[0].startswith("out")]
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def load_and_run(path: Path) -> tuple[float, int]:
    """CPU-seconds, and peak bytes above the interpreter's."""
    before, began = usage.resident_bytes(), time.process_time()
    sardonyx.InferenceSession(path, intra_threads=1).run(None, {"x": np.ones((2, 4), np.float32)})
    return time.process_time() - began, (usage.peak_resident_bytes() or 0) - (before or 0)


def measure(name: str, count: int) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as fresh:
        onnx.save(model_of(GRAPHS[name](count)), path := Path(folder, "model.onnx"))
        return fresh.apply(load_and_run, [path])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", help=f"of {', '.join(GRAPHS)} (default: all)")
    parser.add_argument("--nodes", type=int, default=10_000, help="the smaller size (default: 10000)")
    options = parser.parse_args()
    if unknown := set(options.graphs) - GRAPHS.keys():
        parser.error(f"no graph {', '.join(sorted(unknown))}")
    small, large = options.nodes, 10 * options.nodes
    print(
        f"| Graph | {small:,} nodes | {large:,} nodes | Growth in time | In memory |\n|---|--:|--:|--:|--:|"
    )
    is_linear = True
    for name in options.graphs or GRAPHS:
        costs = [measure(name, count) for count in (small, large)]
        growths = [after / max(before, 1e-9) for before, after in zip(*costs, strict=True)]
        cells = [f"{seconds:.2f} s, {peak / 1e6:.0f} MB" for seconds, peak in costs]
        print(
            "|",
            " | ".join([str(GRAPHS[name].__doc__), *cells, *(f"{g:.1f}x" for g in growths)]),
            "|",
            flush=True,
        )
        is_linear &= max(growths) <= MOST_GROWTH
    return 0 if is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
