"""`sardonyx ops`, and the grammar of operator configs."""

import codecs
from pathlib import Path

import onnx
import onnx.parser
import pytest

from support import parse

NESTED = """
<ir_version: 10, opset_import: ["": 17, "local": 1, "ai.onnx.ml": 3]>
g (float[2] x, bool c) => (float[2] y) {
    b = ai.onnx.ml.Binarizer(x)
    y = If(c) <then_branch = t () => (float[2] r) { r = local.Twice(b) },
               else_branch = e () => (float[2] r) { r = Neg(x) }>
}
<domain: "local", opset_import: ["": 17]>
Twice (a) => (b) { b = Add(a, a) }
"""
CONFIG = "# Two models.\nai.onnx;11,12;Relu,Add\n\ncom.microsoft;1;Gelu\n"
SORTED = "ai.onnx;11;Add,Relu\nai.onnx;12;Add,Relu\ncom.microsoft;1;Gelu\n"


@pytest.fixture
def merged(cli):
    def merge(*contents, status=0):
        options = []
        for number, content in enumerate(contents):
            Path(f"{number}.config").write_bytes(content.encode() if isinstance(content, str) else content)
            options += ["--config", f"{number}.config"]
        outcome = cli("ops", *options, status=status)
        return outcome.err if status else outcome.out

    return merge


def test_finds_operators_in_folders_subgraphs_and_functions(cli, dense, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    onnx.save(onnx.parser.parse_model(NESTED), tmp_path / "a/b/nested.ONNX", format="protobuf")
    (tmp_path / "a/._nested.onnx").write_bytes(b"\0\5\26\7")
    (tmp_path / "a/b/loop").symlink_to(tmp_path / "a")
    expected = "ai.onnx;17;Add,If,Neg\nai.onnx;21;MatMul,Relu\nai.onnx.ml;3;Binarizer\n"
    assert cli("ops", "a", dense).out == expected
    assert cli("ops", tmp_path, "-o", "out.config").out == ""
    assert Path("out.config").read_text() == expected


def test_merges_into_the_config_that_it_rewrites(cli, dense):
    Path("ops.config").write_text("ai.onnx;21;Abs,Relu\n")
    cli("ops", dense, "--config", "ops.config", "-o", "ops.config")
    assert Path("ops.config").read_text() == "ai.onnx;21;Abs,MatMul,Relu\n"


def test_a_failure_leaves_the_output_alone(cli, dense, tmp_path):
    Path("ops.config").write_text("kept")
    Path("empty").mkdir()
    onnx.save(parse("g (float[1] x) => (float[1] y) { y = Reluu(x) }"), "odd.onnx")
    onnx.save(parse("g (float[1] x) => (float[1] y) { y = Concat<axis=0>(x) }", opset=99), "new.onnx")
    Path("text.onnx").write_text("no model")
    for path, cause in [
        ("absent", "absent does not exist"),
        ("empty", "no .onnx or .ort file in empty"),
        ("odd.onnx", "odd.onnx: Sardonyx has no operator 'Reluu' in ai.onnx. Did you mean 'Relu'?"),
        ("new.onnx", "new.onnx: Sardonyx cannot run Concat at opset 99"),
        ("text.onnx", "text.onnx"),
    ]:
        assert cause in cli("ops", dense, path, "-o", "ops.config", status=1).err
    assert "Cannot read the config absent" in cli("ops", "--config", "absent", status=1).err
    assert "Give a model" in cli("ops", status=1).err
    assert (tmp_path / "ops.config").read_text() == "kept"


@pytest.mark.parametrize(
    "content",
    [
        CONFIG,
        CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", "\r"),
        CONFIG.rstrip(),
        CONFIG.replace(";", " ;\t").replace(",", " , ").replace("\n", " \n  "),
        CONFIG.replace("Add", "Add,"),
        CONFIG.replace("ai.onnx", ""),
        CONFIG.replace("com.", "\ufeffcom."),
        CONFIG + CONFIG,
        codecs.BOM_UTF8 + CONFIG.encode(),
        CONFIG.encode("utf-16"),
        "# Modèles\n".encode("cp1252") + CONFIG.encode(),
    ],
)
def test_reads_configs_as_people_save_them(merged, content):
    assert merged(content) == SORTED


def test_type_lists_are_joined_and_an_unlisted_use_takes_all_types(merged):
    text = merged(
        'ai.onnx;13;Add{"inputs": {"0": ["int32_t"]}}, Abs {"inputs": {"0": ["float"]}},'
        'OneHot{"custom": [["float", "int64_t"]]}',
        "!globally_allowed_types; float, bool\n"
        'ai.onnx;13;Abs,Add{"inputs": {"0": ["float"], "1": ["float"]}}',
    )
    assert text == (
        "!globally_allowed_types;bool,float\n"
        'ai.onnx;13;Abs,Add{"inputs": {"0": ["float", "int32_t"], "1": ["float"]}},'
        'OneHot{"custom": [["float", "int64_t"]]}\n'
    )
    assert merged(text) == text


def test_no_operators_means_none_unless_the_file_says_all(merged):
    everything = "!no_ops_specified_means_all_ops_are_required\n"
    assert merged("# Nothing.") == ""
    assert merged(everything) == merged(everything, CONFIG) == merged(CONFIG, everything) == everything
    assert merged(everything + CONFIG) == merged(everything + CONFIG, "") == SORTED


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ai.onnx;Add", "Expected DOMAIN;OPSET;OPERATOR"),
        ("ai.onnx;13;Add;Mul", "Expected DOMAIN;OPSET;OPERATOR"),
        ("ai.onnx;x;Add", "positive whole number; got 'x'"),
        ("ai.onnx;0;Add", "positive whole number"),
        ("ai.onnx;13;", "name is missing"),
        ("ai.onnx;13;Add,,Mul", "name is missing"),
        ("ai.onnx;13;Add Mul", "no operator 'Add Mul'"),
        ("ai.onnx;13;matmul", "Did you mean 'MatMul'?"),
        ("com.example;1;Add", "domain 'com.example'"),
        ('ai.onnx;13;Add{"inputs": ', "not valid JSON"),
        ('ai.onnx;13;Add{"inputs": {}}Mul', "Expected a comma"),
        ('ai.onnx;13;Add{"input": {"0": ["float"]}}', "'input' does not"),
        ('ai.onnx;13;Add{"inputs": {"0": "float"}}', "'inputs' does not"),
        ('ai.onnx;13;Add{"inputs": {"0": [["float"]]}}', "no type ['float']"),
        ('ai.onnx;13;Add{"inputs": {"0": ["int32"]}}', "Did you mean 'int32_t'?"),
        ("!globally_allowed_types;double", "only once"),
        ("!all", "The directives are"),
    ],
)
def test_a_bad_line_is_named(merged, line, cause):
    message = merged(f"!globally_allowed_types;float\r\n\r\n{line}\n", status=1)
    assert "0.config:3: " in message
    assert cause in message
