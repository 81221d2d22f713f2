"""`sardonyx run`, with the ways to give inputs and to save outputs."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from api.models import COUNTER, identity, passing, tensor_type
from systems.marks import needs_modes

A, B = np.array([[1, 2]], np.float32), np.array([[10, 20]], np.float32)


@pytest.fixture
def pair(save, tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b=.npy", B)
    np.savez(tmp_path / "both.npz", a=A, b=B)
    onnx.save_tensor(onnx.numpy_helper.from_array(B, "b"), tmp_path / "input_1.pb")
    both = json.dumps({"a": A.tolist(), "b": B.tolist()}, indent=1)
    (tmp_path / "both.json").write_text(both)
    (tmp_path / "notepad.JSON").write_text(both, "utf-16", newline="\r\n")
    return save("""
        pair (float[batch, 2] a, float[batch, 2] b) => (float[batch, 2] sum, float[batch, 2] file) {
            sum = Add(a, b)
            file = Mul(a, b)
        }""")


def values(outcome):
    return {name: output["values"] for name, output in outcome.json["outputs"].items()}


@pytest.mark.parametrize(
    "options",
    [
        "-i a=a.npy -i b=b=.npy",
        "-i both.npz",
        "-i a=both.npz -i input_1.pb",
        "-i both.json",
        "-i notepad.JSON",
        '-i a=[[1,2]] -i {"b":[[10,2e1]]}',
    ],
)
def test_reads_inputs_in_every_format(cli, pair, options):
    assert values(cli("run", pair, *options.split(), "--json")) == {"sum": [[11, 22]], "file": [[10, 40]]}


def test_shows_a_table(cli, pair):
    assert "sum tensor(float) [1, 2] 11, 22" in cli("run", pair, "-i", "both.npz").rows


@pytest.mark.parametrize(
    ("options", "batch"),
    [("", 1), ("-s batch=3", 3), ("-s a=4,2", 4), ("-s b=5x2 -s a=[5,2]", 5), ("-s b=0,2", 0)],
)
def test_generated_inputs_agree_on_named_dimensions(cli, pair, options, batch):
    first, second = (cli("run", pair, *options.split(), "--json") for _ in range(2))
    assert first.json["inputs"] == {"a": [batch, 2], "b": [batch, 2]}
    assert values(first) == values(second)


@pytest.mark.parametrize(
    ("element", "expected"), [("int64", 1), ("bool", True), ("string", "text"), ("int4", 1)]
)
def test_generates_other_types(cli, element, expected):
    Path("model.onnx").write_bytes(passing(tensor_type(element)))
    assert values(cli("run", "model.onnx", "-s", "2", "--json")) == {"x": [expected] * 2}
    assert "Add --shape x=SIZES" in cli("run", "model.onnx", status=1).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-i a.npy", "Say which input"),
        ("-i a=a.npy", "No value for 'b'"),
        ("-i both.npz -i c=a.npy", "'c'"),
        ("-i both.npz -i a=a.npy", "'a' is given twice"),
        ('-i {"a":1,"a":2}', "'a' stands twice"),
        ("-i a=absent.npy", "absent.npy: No such file"),
        ("-i a=table.csv", "neither JSON nor a file of type .npy"),
        ("-i a=text.npy", "numpy.save"),
        ("-i a=text.json", "line 1 column 1"),
        ("-i a=text.pb", "Cannot read text.pb"),
        ("-i a=cut.npz", "Cannot read cut.npz"),
        ("-i a=objects.npy", "Cannot read objects.npy"),
        ('-i a=[["1,5",2]] -i input_1.pb', "'1,5', which is not a number"),
        ("-i a=[1,2] -i input_1.pb", "'a'"),
        ("-s c=1", "no such input or dimension. It has 'a', 'b', 'batch'"),
        ("-s batch=1,2", "takes one number"),
        ("-s a=-1,2", "whole numbers"),
        ("-i a=a.npy -s a=1,2", "both a value and a --shape"),
        ("--only c", "'c'"),
        ("--timeout nan", "--timeout takes a positive number"),
        ("-o out.txt", "ends in .npz"),
        ("-o out.npy", "--only NAME"),
        ("-o absent/out.npz", "folder absent does not exist"),
    ],
)
def test_bad_input_names_its_cause(cli, pair, options, cause):
    for suffix in ("npy", "json", "pb"):
        Path(f"text.{suffix}").write_text("some words")
    Path("cut.npz").write_bytes(Path("both.npz").read_bytes()[:100])
    np.save("objects.npy", np.array([{}]))
    assert cause in cli("run", pair, *options.split(), status=1).err


@needs_modes
def test_a_private_file_stays_private_when_it_is_replaced(cli, pair):
    Path("out.json").touch(0o600)
    cli("run", pair, "-i", "both.npz", "-o", "out.json")
    assert Path("out.json").stat().st_mode & 0o777 == 0o600


def test_a_string_that_numpy_would_shorten_is_not_saved(cli):
    Path("model.onnx").write_bytes(identity("string[1]"))
    assert "ends in NUL" in cli("run", "model.onnx", "-i", r'["a\u0000"]', "-o", "y.npy", status=1).err
    assert not Path("y.npy").exists()


def test_saves_outputs(cli, pair):
    for options in ("-o out.npz", "-o out.json", "-o out.npy --only file"):
        cli("run", pair, "-i", "both.npz", *options.split())
    expected = {"sum": [[11, 22]], "file": [[10, 40]]}
    with np.load("out.npz") as archive:
        assert {name: array.tolist() for name, array in archive.items()} == expected
    assert json.loads(Path("out.json").read_text()) == expected
    np.testing.assert_array_equal(np.load("out.npy"), A * B, strict=True)


@needs_modes
def test_an_output_file_keeps_its_link_and_its_permissions(cli, pair):
    private, left_over = Path("private.npz"), Path(f"private.npz.{2**22 + 1}-0.partial")
    private.touch(0o600)
    left_over.touch()
    Path("out.npz").symlink_to(private)
    cli("run", pair, "-i", "both.npz", "-o", "out.npz")
    assert (private.stat().st_mode & 0o777, left_over.exists()) == (0o600, False)
    with np.load(private) as archive:
        assert archive["sum"].tolist() == [[11, 22]]


@pytest.mark.parametrize(
    ("element", "content", "file"),
    [
        ("float", ["NaN", "-Infinity", 0.5], "x.json"),
        ("bfloat16", [1.5, "Infinity"], "x.npz"),
        ("string", ["NaN", "é"], "x.npy"),
        ("uint64", [2**64 - 1], "x.json"),
    ],
)
def test_saved_outputs_read_back_as_inputs(cli, element, content, file):
    Path("model.onnx").write_bytes(passing(tensor_type(element)))
    cli("run", "model.onnx", "-i", json.dumps(content), "-o", file)
    assert values(cli("run", "model.onnx", "-i", file, "--json")) == {"x": content}


def test_reads_bfloat16_as_numpy_saves_it(cli):
    Path("model.onnx").write_bytes(identity("bfloat16[1]"))
    np.save("x.npy", np.array([2.5], ml_dtypes.bfloat16))
    assert values(cli("run", "model.onnx", "-i", "x.npy", "--json")) == {"y": [2.5]}


def test_a_map_has_numeric_keys_in_json(cli):
    scores = onnx.helper.make_map_type_proto(onnx.TensorProto.INT64, tensor_type("float", []))
    Path("model.onnx").write_bytes(passing(scores))
    assert values(cli("run", "model.onnx", "-i", 'x={"-1": 0.5}', "--json")) == {"x": {"-1": 0.5}}


def test_a_failed_write_leaves_the_old_file_and_nothing_else(cli, tmp_path):
    Path("model.onnx").write_bytes(identity("seq(float[n])"))
    Path("out.npz").write_text("old")
    assert "Use .json" in cli("run", "model.onnx", "-i", "[[1], [2, 3]]", "-o", "out.npz", status=1).err
    assert Path("out.npz").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "out.npz"}


def test_a_timeout_stops_an_endless_model(cli):
    Path("model.onnx").write_bytes(COUNTER)
    assert "deadline" in cli("run", "model.onnx", "-i", 2**62, "--timeout", 0.05, status=1).err
