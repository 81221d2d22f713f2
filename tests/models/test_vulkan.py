"""Real models, wholly on Vulkan, against the CPU."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import sardonyx
import zoo
from support import assert_same
from vulkan.decoding import Decoder
from vulkan.on_device import VULKAN, session
from zoo.built import SMOLLM2_INT4
from zoo.inputs import images, text

heavy = pytest.mark.heavy

HEAVY = [
    "minilm-128", "minilm-fp16", "mobilenetv2", "resnet18", "resnet50", "vit-base", "clap-audio", "detr",
    "lstm-tagger", "gru-tagger",
]  # fmt: skip

UNCHANGED_PROGRAM = """
import sys
import numpy as np
import onnxruntime

model, inputs, outputs = sys.argv[1:]
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
np.savez(outputs, *session.run(None, dict(np.load(inputs))))
print(session.get_providers()[0])
"""


def feed_of(workload):
    # At its size in the benchmark, DETR takes a software driver minutes.
    if workload.name == "detr":
        return {"pixel_values": images.photographs(1, 128, 192)}
    return workload.feeds()[0]


def assert_as_on_cpu(outputs, workload):
    expected = sardonyx.InferenceSession(workload.model()).run(None, feed_of(workload))
    assert_same(outputs, expected, workload.tolerance)


@pytest.mark.parametrize("name", ["minilm-16", *(pytest.param(name, marks=heavy) for name in HEAVY)])
def test_model_runs_wholly_on_vulkan(name):
    workload = zoo.WORKLOADS[name]
    device = session(str(workload.model()))
    assert {row.provider for row in device.placement()} == {VULKAN}
    assert_as_on_cpu(device.run(None, feed_of(workload)), workload)


@heavy
@pytest.mark.parametrize("name", ["clap-audio", "detr"])
def test_exec_moves_an_unchanged_program_wholly_to_vulkan(name, tmp_path):
    workload = zoo.WORKLOADS[name]
    inputs, outputs = tmp_path / "inputs.npz", tmp_path / "outputs.npz"
    np.savez(inputs, **feed_of(workload))
    moved = ["--provider", f"{name}:vulkan", "--set", "session.disable_cpu_ep_fallback=1"]
    program = [sys.executable, "-c", UNCHANGED_PROGRAM, workload.model(), inputs, outputs]
    command = [sys.executable, "-m", "sardonyx", "exec", *moved, "--", *program]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.strip()) == (0, VULKAN), done.stderr
    assert_as_on_cpu(list(np.load(outputs).values()), workload)


def without_rounded_inputs(path):
    """At accuracy_level 4 the CPU rounds the inputs of its products to int8, and Vulkan does not."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    options = sardonyx.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
    return sardonyx.InferenceSession(model.SerializeToString(), options)


@heavy
def test_the_builders_smollm2_decodes_with_its_cache_on_the_device():
    path, cache = SMOLLM2_INT4.path(), (1, 3, 64, 64)
    device = Decoder(session(str(path)), "vulkan", cache)
    exact = Decoder(without_rounded_inputs(path), "cpu", cache)
    rounding = Decoder(sardonyx.InferenceSession(path), "cpu", cache)
    assert {row.provider for row in device.loaded.placement()} == {VULKAN}
    tokenizer = text.tokenizer(text.SMOLLM2)
    ids, written = np.int64([tokenizer.encode("one, two,", add_special_tokens=False).ids]), []
    for step in range(4):
        logits = device.step(ids)
        assert_same([logits], [exact.step(ids)], 1e-4)
        # The prompt and the first token each have new shapes, and upload tables for those.
        assert step < 2 or device.copied == [device.given, logits.nbytes]
        ids, given = logits[:, -1:].argmax(axis=-1), ids
        assert rounding.step(given)[0, -1].argmax() == ids.item()
        written.append(ids.item())
    assert tokenizer.decode(written) == " three, four,"
