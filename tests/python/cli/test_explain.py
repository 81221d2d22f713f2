"""`sardonyx explain` and `sardonyx devices`."""

from xml.etree import ElementTree

import onnx
import pytest

import sardonyx
from providers.samples import CONV_RELU, CPU, DISABLED, SPLIT, VULKAN
from sardonyx import _native

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def split(tmp_path):
    (tmp_path / "split.onnx").write_bytes(SPLIT)
    return "split.onnx"


def test_the_table_shows_nodes_copies_and_the_need_for_fallback(cli, split):
    rows = cli("explain", split, "--provider", "vulkan").rows
    assert f"first MatMul {VULKAN} 1 first choice" in rows
    assert any(row.startswith(f"det Det {CPU} fallback from {VULKAN}: ") for row in rows)
    assert f"d float[3] 12 B {CPU} {VULKAN} 2" in rows
    assert "needs fallback=True" in rows[-1]


def test_json_lists_every_copy(cli, split):
    shown = cli("explain", split, "-p", f"{VULKAN}:device_id=0", "-p", "cpu", "--json").json
    assert (shown["providers"], shown["needs_fallback"]) == ({VULKAN: {"device_id": "0"}, CPU: {}}, False)
    copies = [
        (copy["partition"], copy["value"], "up" if copy["target"] == VULKAN else "down")
        for copy in shown["copies"]
    ]
    assert sorted(copies) == [
        (1, "a", "down"),
        (1, "x", "up"),
        (2, "a", "up"),
        (2, "d", "up"),
        (2, "x", "up"),
        (2, "y", "down"),
    ]
    assert shown["links"] == [[0, 1], [1, 2], [0, 3], [2, 3], [3, 4]]


def test_entries_say_where_they_came_from(cli, tmp_path):
    (tmp_path / "clap.onnx").write_bytes(CONV_RELU)
    with sardonyx.register_onnx_provider(
        VULKAN,
        only_models="clap",
        needs_static_shapes=True,
        session_config_entries={DISABLED: "ConvActivationFusion"},
    ):
        rows = cli("explain", "clap.onnx", "--config", f"{DISABLED}=GeluFusion", "--dim", "batch=2").rows
    assert f"{DISABLED} GeluFusion;ConvActivationFusion the caller and the registration of {VULKAN}" in rows


def test_a_policys_choice_is_explained(cli, split):
    assert "the policy PREFER_NPU finds no NPU" in cli("explain", split, "--policy", "prefer_npu").out


def test_pictures_are_coloured_by_provider_and_keep_names_as_text(cli, tmp_path):
    model = onnx.load_from_string(SPLIT)
    model.graph.node[0].name = '<b>"&\\\x1b'
    onnx.save(model, tmp_path / "odd.onnx")
    for name in ("graph.svg", "graph.dot"):
        cli("explain", "odd.onnx", "-p", "vulkan", "--fallback", "--graph", name)

    boxes = ElementTree.parse(tmp_path / "graph.svg").findall(f"{SVG}g")
    colours = [box.find(f"{SVG}rect").get("fill") for box in boxes]
    assert [colour == colours[0] for colour in colours] == [True, False, True, True, True]
    assert len({box.get("transform") for box in boxes}) == 5
    assert boxes[0].findall(f"{SVG}text")[1].text == '<b>"&\\\\x1b'
    dot = (tmp_path / "graph.dot").read_text()
    assert r'label="MatMul\n&lt;b&gt;\"&amp;\\\\x1b\n' in dot
    assert (dot.count(" -> "), dot.count("dashed")) == (5, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "cuda"], "not available"),
        (["-p", "vulkan:device"], "name=value"),
        (["-p", "vulkan:card=0"], "no option 'card'"),
        (["--policy", "quick"], "PREFER_GPU"),
        (["--policy", "default", "-p", "cpu"], "not both"),
        (["--dim", "batch=-1"], "whole number"),
        (["--graph", "graph.png"], ".svg or .dot"),
    ],
)
def test_mistakes_get_a_remedy(cli, split, arguments, message):
    assert message in cli("explain", split, *arguments, status=1).err


def test_devices_lists_the_served_and_says_why_not_the_rest(cli, monkeypatch):
    card = {"type": 2, "vendor_id": 0x8086, "vendor": "Intel", "device_id": 0x7D1D, "metadata": {}}
    monkeypatch.setattr(_native, "unserved_devices", lambda: [(card, "no provider")])
    rows = cli("devices").rows
    assert "NPU Intel 8086:7d1d no provider" in rows
    assert any(row.startswith(VULKAN) and row.endswith("device_id=0") for row in rows)
    shown = cli("devices", "--json").json
    assert (shown["devices"][0]["ep_name"], shown["devices"][0]["device"]["type"]) == (CPU, "CPU")
    assert shown["unserved"] == [{"device": {**card, "type": "NPU"}, "reason": "no provider"}]
