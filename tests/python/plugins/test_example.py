"""The example libraries and their scripts, which the guides show."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import assert_same, parse, random, reference

EXAMPLES = Path(__file__).parents[3] / "examples"


def printed_by(example, *arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, EXAMPLES / example / "run.py", *arguments]
    return subprocess.check_output(command, env=environment, text=True)


@pytest.mark.parametrize("runtime", ["sardonyx", "onnxruntime"])
@pytest.mark.parametrize("kind", ["Chain", "Device"])
def test_the_same_binary_runs_in_both_runtimes(example_path, runtime, kind):
    printed = printed_by("plugin_library", example_path.with_name(f"lib{kind.lower()}_provider.so"), runtime)
    assert printed == f"{kind}ExecutionProvider gave [0.964  0.7616 0.    ]\n"


@pytest.mark.parametrize("runtime", ["sardonyx", "onnxruntime"])
def test_the_same_custom_operators_run_in_both_runtimes(example_path, runtime):
    library = example_path.with_name("libtext_operators.so")
    assert printed_by("custom_operators", library, runtime) == "[2. 8.]\n"


def test_chains_end_where_a_value_is_needed_elsewhere(host, example_path):
    model = parse("g (float[n] x) => (c, y) { a = Neg(x) b = Tanh(a) c = Relu(b) d = Sigmoid(b) y = Neg(d) }")
    host.register("example", example_path)
    session = host.session(model, "ChainExecutionProvider")
    partitions = {row.name: row.partition for row in session.placement()}
    assert partitions["a"] == partitions["b"]
    assert partitions["d"] == partitions["y"]
    assert len(set(partitions.values())) == 3
    assert_same(session.run(None, {"x": random(50)}), reference(model, {"x": random(50)}))
