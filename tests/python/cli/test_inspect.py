"""`sardonyx inspect`, and what all commands share: finding the model and showing its text."""

import onnx
import pytest
from huggingface_hub import constants

import sardonyx
from sardonyx import InvalidGraph
from sardonyx._external_data import external_data_files
from support import parse, random

COMMANDS = ["inspect", "run", "bench", "profile", "verify"]


def test_shows_inputs_outputs_and_operators(cli, dense):
    rows = cli("inspect", dense).rows
    assert {"x tensor(float) [batch, 64]", "MatMul ai.onnx 21 1 yes", "Parameters 2,048 (8.19 kB)"} <= set(
        rows
    )
    summary = cli("inspect", dense, "--json").json
    assert summary["outputs"] == [{"name": "y", "type": "tensor(float)", "shape": ["batch", 32]}]


def test_points_out_unsupported_operators(cli, save):
    model = save("g (float[1] x) => (float[1] y) { y = com.microsoft.Unheard(x) }")
    assert "This build cannot run the model. It lacks Unheard." in cli("inspect", model).rows


def test_prints_the_optimized_graph(cli, save):
    model = save("g (float[1] x) => (float[1] y) { same = Identity(x)  y = Relu(same) }")
    graph = cli("inspect", model, "--optimized").out
    assert "Relu" in graph
    assert "Identity" not in graph
    assert cli("inspect", model, "--optimized", "--json").json["optimized_graph"].strip() == graph.strip()


@pytest.mark.parametrize("command", ["inspect", "run", "verify"])
def test_a_models_text_is_neither_markup_nor_escapes(cli, tmp_path, command):
    model = parse("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "[/red]:smile:\x1b[2J"
    onnx.save(model, tmp_path / "odd.onnx")
    shown = cli(command, "odd.onnx").out
    assert "[/red]:smile:\\x1b[2J" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_or_damaged_model_is_one_message(cli, dense, command):
    dense.write_bytes(dense.read_bytes()[:500])
    for model in ("absent.onnx", dense.name):
        outcome = cli(command, model, "--json", status=1)
        assert outcome.out == ""
        assert outcome.err.startswith("Error: ")
        assert model in outcome.err
        assert outcome.err.count("\n") == 1


def test_shows_the_version_and_help(cli):
    assert sardonyx.__version__ in cli("--version").out
    for command in COMMANDS:
        assert "--json" in cli(command, "--help").out


@pytest.fixture
def hub_folder(tmp_path, monkeypatch):
    """The folder `onnx` of the repository owner/repo, in a Hub cache that is used offline."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    repository, revision = tmp_path / "hub" / "models--owner--repo", "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(revision)
    folder = repository / "snapshots" / revision / "onnx"
    folder.mkdir(parents=True)
    model = parse("g (float[512] x) => (float[512] y) { y = Add(x, k) }", k=random(512))
    model.metadata_props.add(key="location", value="not a file")
    # By hand, since on Windows onnx cannot write to so long a path.
    (weights,) = model.graph.initializer
    (folder / ("weights" * 20)).write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, "weights" * 20)
    weights.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder


def test_a_hub_model_comes_with_its_external_data(cli, hub_folder):
    assert cli("run", "hf:owner/repo/onnx/model.onnx", "--json").json["outputs"]["y"]["shape"] == [512]
    (hub_folder / ("weights" * 20)).unlink()
    error = cli("run", "hf:owner/repo/onnx/model.onnx", status=1).err
    assert f"Cannot get onnx/{'weights' * 20} from owner/repo" in error


def test_external_data_stays_in_the_models_folder(hub_folder):
    model = hub_folder / "model.onnx"
    model.write_bytes(model.read_bytes().replace(b"weights" * 20, b"../".ljust(140, b"w")))
    with pytest.raises(InvalidGraph, match="inside the model's folder"):
        external_data_files(model)


def test_a_hub_name_has_three_parts(cli):
    assert "hf:OWNER/REPO/FILE" in cli("inspect", "hf:owner/repo", status=1).err


@pytest.mark.parametrize("piece", [1, 7, 1 << 20])
def test_external_data_is_found_across_the_pieces_of_a_file(hub_folder, monkeypatch, piece):
    monkeypatch.setattr("sardonyx._external_data._PIECE", piece)
    assert list(map(str, external_data_files(hub_folder / "model.onnx"))) == ["weights" * 20]
