"""The Java binding from Maven Central, on a machine with a Vulkan driver."""

import json
import os
import subprocess
from pathlib import Path

import onnx
import pytest

import sardonyx
from support import parse
from zoo.catalog.language import MINILM
from zoo.inputs import text

OPERATORS = Path(__file__).parents[3] / "build/dev/tests/cpp/c_api/plugin/libtext_operators.so"
SMALL_MODEL = """small (string[n] texts)
    => (float[n, 2] counts, string[n] same, seq(float) both, seq(map(string, float)) named) {
    counts = com.example.CountLetters <letters = "ab"> (texts)
    same = Identity(texts)
    both = SequenceConstruct(counts, counts)
    named = ai.onnx.ml.ZipMap <classlabels_strings = ["a", "b"]> (counts)
}"""


@pytest.fixture(scope="module")
def jar(built):
    folder = built("java", "java", ["mvn", "-B", "-q", "-Dmaven.repo.local=repository", "compiler:compile"])
    (path,) = folder.glob("repository/com/microsoft/onnxruntime/onnxruntime/*/*.jar")
    return path


@pytest.fixture
def program(jar, tmp_path):
    """What follows `java`."""
    assert "VulkanExecutionProvider" in sardonyx.get_available_providers()
    model = parse(SMALL_MODEL)
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    onnx.helper.set_model_props(model, {"language": "any"})
    onnx.save(model, tmp_path / "small.onnx")
    classes = os.pathsep.join(map(str, [jar.parents[6] / "target/classes", jar]))
    tokens = map(str, text.passage_tokens(text.MINILM, 128)[0])
    java = ["-Dfile.encoding=UTF-8", "-cp", classes, "Embed"]
    return [*java, tmp_path / "small.onnx", OPERATORS, MINILM.path(), "10", *tokens]


def test_java(compare, jar, program):
    seen = compare("Java", jar.parent.name, ["java", *program])["seen"]
    assert "{a=3.0, b=1.0}{a=0.0, b=0.0}{a=0.0, b=0.0}" in seen


def test_a_property_switches_it_and_nothing_is_logged(program):
    library = Path(sardonyx.get_library_path()).with_name("libonnxruntime.so.1")
    command = ["java", f"-Donnxruntime.native.onnxruntime.path={library}", *program]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["vendor"] == "Sardonyx"
