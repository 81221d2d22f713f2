"""A plugin's devices take part in selection, scoping, placement and fallback like built-in ones."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import sardonyx
from sardonyx.capi import onnxruntime_pybind11_state as errors
from support import assert_same, parse, random, reference

CPU = "CPUExecutionProvider"
WHOLE = parse("g (float[n] x) => (y) { a = Mul(x, x) y = Add(a, x) }")
MIXED = parse("g (float[n] x) => (y) { a = Mul(x, x) b = Sin(a) y = Add(a, b) }")
FEED = {"x": random(100)}


def places(session):
    return [(row.op_type, row.provider) for row in session.placement()]


def assert_right(session, model, feed=FEED):
    assert_same(session.run(None, feed), reference(model, feed))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_model_runs_on_the_plugin_at_any_shape(host, journal, threads):
    options = sardonyx.SessionOptions()
    options.intra_op_num_threads = threads
    session = host.session(WHOLE, options=options)
    assert places(session) == [("Mul", "probe"), ("Add", "probe")]
    assert journal.events() == ["CreateEp", "GetCapability", "Compile", "CreateState"]
    for size in (100, 0, 2, 1001):
        assert_right(session, WHOLE, {"x": random(size)})
        assert journal.events() == ["OnRunStart", "Compute", "OnRunEnd"]


@pytest.mark.parametrize(("quirks", "inputs"), [("drop", 1), ("keep", 2)])
def test_constants_outlive_the_models_file(host, journal, tmp_path, quirks, inputs):
    model = parse("g (float[5000] x) => (y) { y = Mul(x, w) }", w=random(5000, seed=1))
    onnx.save(model, path := tmp_path / "model.onnx")
    session = host.session(path, quirks=quirks)
    path.write_bytes(bytes(path.stat().st_size))
    assert_right(session, model, {"x": random(5000)})
    assert journal.details("Compute") == [inputs]


def test_options_and_config_entries_reach_the_plugin(host, journal):
    host.session(WHOLE, "Probe")
    options = sardonyx.SessionOptions()
    options.add_session_config_entry("probe.entry", "set")
    host.session(WHOLE, "Probe", options=options, colour="blue")
    sardonyx.InferenceSession(WHOLE.SerializeToString(), providers=["Probe"])
    sardonyx.InferenceSession(WHOLE.SerializeToString(), providers=[("Probe", {"colour": "green"})])
    seen = [(detail["colour"], detail["entry"]) for detail in journal.details("CreateEp")]
    assert seen == [("red", ""), ("blue", "set"), ("red", ""), ("green", "")]


def test_the_plugin_writes_to_the_sessions_log(host, journal):
    host.session(WHOLE, quirks="log")
    assert "the probe has started" in journal.log()


def test_the_end_of_loading_is_announced_once(host, journal):
    session = host.session(WHOLE, quirks="v27")
    assert_right(session, WHOLE)
    assert_right(session, WHOLE)
    assert journal.events()[4:] == ["OnSessionInitializationEnd", *["OnRunStart", "Compute", "OnRunEnd"] * 2]


def test_a_plugin_may_forbid_concurrent_runs(host, journal):
    session = host.session(WHOLE, quirks="linger exclusive")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: assert_right(session, WHOLE), range(3)))
    assert journal.details("Running") == [1, 1, 1]


def test_a_node_that_is_not_claimed_is_an_error(host):
    with pytest.raises(errors.NotImplemented, match=r"(?s)Sin.*the plugin does not claim it.*fallback"):
        host.session(MIXED)


def test_a_group_is_split_around_a_node_that_falls_back(host, journal):
    session = host.session(MIXED, fallback=True)
    assert "the plugin does not claim it" in journal.log()
    assert places(session) == [("Mul", "probe"), ("Sin", CPU), ("Add", "probe")]
    assert_right(session, MIXED)


def test_two_plugins_share_a_model(host, example_path):
    model = parse("g (float[n] x) => (y) { a = Mul(x, x) b = Tanh(a) c = Neg(b) y = Add(a, c) }")
    host.register()
    host.register("example", example_path)
    chain = "ChainExecutionProvider"
    for providers in (["probe", chain], [chain, "probe"]):
        session = sardonyx.InferenceSession(model.SerializeToString(), providers=providers)
        assert [provider for _, provider in places(session)] == ["probe", chain, chain, "probe"]
        assert_right(session, model)


def test_the_first_provider_listed_wins(host):
    host.register("first")
    host.register("second")
    providers = [("first", {"claim": "Add"}), "second"]
    session = sardonyx.InferenceSession(WHOLE.SerializeToString(), providers=providers)
    assert places(session) == [("Mul", "second"), ("Add", "first")]
    assert_right(session, WHOLE)


def test_nodes_inside_a_loop_go_to_the_plugin(host):
    model = parse("""g (int64 n, float[100] x) => (y) {
        y = Loop(n, , x) <body = b (int64 i, bool go, float[100] v) => (bool on, float[100] w) {
            on = Identity(go) w = Add(v, x) }> }""")
    session = host.session(model)
    assert places(session) == [("Loop", CPU), ("Add", "probe")]
    assert_same(session.run(None, {"n": np.array(3), **FEED})[0], FEED["x"] * 4)


def test_a_sequence_cannot_be_a_plugins_result(host):
    model = parse("g (float[100] x) => (y) { a = Add(x, x) y = SequenceConstruct(a, x) }")
    session = host.session(model, fallback=True, claim="Add,SequenceConstruct")
    assert places(session) == [("Add", "probe"), ("SequenceConstruct", CPU)]
    assert "only tensors" in session.placement()[1].reason
    assert_right(session, model)


@pytest.mark.parametrize("function", ["CreateEp", "GetCapability", "Compile", "CreateState"])
def test_a_failure_while_loading(host, journal, function):
    message = f"the plugin's {function} failed: told to fail"
    with pytest.raises(errors.EPFail, match=message):
        host.session(WHOLE, fail=function)
    events = journal.events()
    assert events.count("ReleaseEp") == (function != "CreateEp")
    assert events.count("ReleaseNodeComputeInfos") == (function == "CreateState")
    session = host.session(WHOLE, fallback=True, fail=function)
    assert message in journal.log()
    assert session.get_providers() == [CPU]
    assert_right(session, WHOLE)


def test_a_bad_option_is_never_forgiven(host):
    with pytest.raises(errors.InvalidArgument, match="that option is unknown"):
        host.session(WHOLE, fallback=True, quirks="bad_option")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fail": "Compute"}, "Compute failed: told to fail"),
        ({"quirks": "throw"}, "threw an exception: an exception slipped out"),
        ({"quirks": "wrong_shape"}, r"gave 'y' the shape \[100, 1\]"),
        ({"quirks": "no_output"}, "did not make 'y'"),
    ],
)
def test_a_failure_during_a_run(host, journal, options, message):
    with pytest.raises(errors.EPFail, match=message):
        host.session(WHOLE, **options).run(None, FEED)
    assert "OnRunEnd" in journal.events()
    session = host.session(WHOLE, fallback=True, **options)
    assert_right(session, WHOLE)
    assert session.get_providers() == [CPU]


def test_a_policy_takes_the_plugins_npu(host):
    host.register("npu")
    (device,) = host.devices("npu")
    assert (device.device.type.name, device.device.vendor_id, device.device.device_id) == ("NPU", 0x1234, 7)
    policies = sardonyx.OrtExecutionProviderDevicePolicy
    for policy, provider in [(policies.PREFER_NPU, "npu"), (policies.PREFER_CPU, CPU)]:
        options = sardonyx.SessionOptions()
        options.set_provider_selection_policy(policy)
        session = sardonyx.InferenceSession(WHOLE.SerializeToString(), options)
        assert {row.provider for row in session.placement()} == {provider}
        assert_right(session, WHOLE)


def test_a_delegate_sees_the_plugins_devices(host):
    host.register()
    options = sardonyx.SessionOptions()
    options.set_provider_selection_policy_delegate(
        lambda devices, *_: [device for device in devices if device.ep_name == "probe"]
    )
    session = sardonyx.InferenceSession(WHOLE.SerializeToString(), options)
    assert places(session) == [("Mul", "probe"), ("Add", "probe")]


def test_a_scoped_registration_names_a_plugins_provider(host):
    host.register()
    with sardonyx.register_onnx_provider("probe", {"colour": "blue"}, only_models=["clap"]):
        chosen, other = (
            sardonyx.InferenceSession(WHOLE.SerializeToString(), label=label) for label in ("clap", "other")
        )
    assert places(chosen) == [("Mul", "probe"), ("Add", "probe")]
    assert other.get_providers() == [CPU]
