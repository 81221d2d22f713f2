"""Fallback and placement from Python, with Vulkan as the provider."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import sardonyx
from providers.samples import CONV_RELU, CPU, DISABLED, IMAGE, MATRICES, SPLIT, VULKAN, options_with, places
from support import assert_same, parse, random


@pytest.mark.parametrize("keywords", [{}, {"enable_fallback": True}])
def test_a_node_that_the_provider_lacks_is_an_error(keywords):
    expected = r"(?s)Det node 'det' with inputs \(float\[3, 4, 4\]\)\. Vulkan.*fallback=True"
    with pytest.raises(sardonyx.NotImplemented, match=expected):
        sardonyx.InferenceSession(SPLIT, providers=[VULKAN], **keywords)


@pytest.mark.parametrize(
    "keywords", [{"providers": [VULKAN, CPU]}, {"providers": [VULKAN], "fallback": True}]
)
def test_allowed_fallback_is_logged_and_right(keywords, capfd):
    session = sardonyx.InferenceSession(SPLIT, **keywords)
    assert f"1 Det node (det) falls back on {CPU}. {VULKAN}: " in capfd.readouterr().err
    assert session.get_providers() == [VULKAN, CPU]
    rows = {row.name: row for row in session.placement()}
    assert [name for name, row in rows.items() if row.provider == CPU] == ["det"]
    assert (rows["first"].reason, rows["det"].reason.split(":")[0]) == (
        "first choice",
        f"fallback from {VULKAN}",
    )
    assert_same(session.run(None, MATRICES), sardonyx.InferenceSession(SPLIT).run(None, MATRICES))
    assert pickle.loads(pickle.dumps(session)).placement() == session.placement()

    parts = [
        (part.ep_name, [node.name for node in part.get_nodes()])
        for part in session.get_provider_graph_assignment_info()
    ]
    assert parts == [(VULKAN, ["first"]), (CPU, ["det"]), (VULKAN, ["spread", "scale", "last"])]


def test_the_attribute_and_the_entry_are_one_strictness():
    by_attribute = sardonyx.SessionOptions()
    assert not by_attribute.disable_cpu_ep_fallback
    by_attribute.disable_cpu_ep_fallback = True
    by_entry = options_with(**{"session.disable_cpu_ep_fallback": "1"})
    assert by_entry.disable_cpu_ep_fallback
    for options in (by_attribute, by_entry):
        with pytest.raises(sardonyx.Fail, match="Det node 'det'"):
            sardonyx.InferenceSession(SPLIT, options, [VULKAN, CPU], fallback=True)
        assert sardonyx.InferenceSession(CONV_RELU, options, [VULKAN, CPU]).get_providers() == [VULKAN]


def test_a_short_name_gets_the_full_one():
    with pytest.raises(sardonyx.EPFail, match=f"Did you mean '{VULKAN}'"):
        sardonyx.InferenceSession(CONV_RELU, providers=["vulkan"])


def test_a_failed_run_moves_only_if_allowed():
    # Vulkan cannot be used after a fork, which makes a real failure in the child.
    script = f"""if True:
        import os, numpy, sardonyx
        providers = [{VULKAN!r}, {CPU!r}]
        session = sardonyx.InferenceSession({CONV_RELU!r}, providers=providers, enable_fallback=False)
        feed = {{"x": numpy.ones((1, 2, 6, 6), "f")}}
        (before,) = session.run(None, feed)
        if os.fork() == 0:
            try:
                session.run(None, feed)
            except sardonyx.EPFail as error:
                print("enable_fallback()" in str(error), session.fallback_count())
            session.enable_fallback()
            agrees = numpy.allclose(session.run(None, feed)[0], before, atol=1e-5)
            print(agrees, session.fallback_count(), *session.get_providers(), flush=True)
            os._exit(0)
        os.wait()
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert done.stdout.splitlines() == ["True 0", f"True 1 {CPU}"]
    assert f"{VULKAN} failed in a run" in done.stderr


def test_the_profile_names_the_provider(tmp_path):
    options = sardonyx.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = sardonyx.InferenceSession(SPLIT, options, [VULKAN, CPU])
    session.run(None, MATRICES)
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["args"] for event in events if event["cat"] == "Node"]
    copies = [step for step in steps if step["op_name"].endswith(("MemcpyToHost", "MemcpyFromHost"))]
    assert len(copies) == 2
    assert [step["provider"] for step in steps if step not in copies] == [VULKAN, CPU, VULKAN, VULKAN]


@pytest.mark.parametrize("provider", [CPU, VULKAN])
def test_a_disabled_rewrite_is_off_for_every_provider(provider):
    fused = sardonyx.InferenceSession(CONV_RELU, providers=[provider])
    apart = sardonyx.InferenceSession(
        CONV_RELU, options_with(**{DISABLED: "ConvActivationFusion"}), [provider]
    )
    assert (places(fused), places(apart)) == (
        [("FusedConv", provider)],
        [("Conv", provider), ("Relu", provider)],
    )
    assert_same(apart.run(None, IMAGE), fused.run(None, IMAGE))


def test_onnxruntimes_name_for_a_rewrite_switches_ours_off(capfd):
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { p = MatMul(x, w) y = Relu(p) }", w=random(4, 4))
    options = options_with(
        **{DISABLED: "MatMulActivationFusion;ConstantSharing", "session.disable_prepacking": "1"}
    )
    assert ("Relu", CPU) in places(sardonyx.InferenceSession(model.SerializeToString(), options))
    assert ("Relu", CPU) not in places(sardonyx.InferenceSession(model.SerializeToString()))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({DISABLED: "ConvActivationFusoin"}, "Did you mean 'ConvActivationFusion'?"),
        ({"session.disable_cpu_fallback": "1"}, "Did you mean 'session.disable_cpu_ep_fallback'?"),
        ({"colour": "blue"}, "'colour' is unknown"),
    ],
)
def test_an_unknown_name_is_logged_once(entries, expected, capfd):
    sardonyx.InferenceSession(CONV_RELU, options_with(**entries))
    assert capfd.readouterr().err.count(expected) == 1
