"""Registering and unregistering plugin libraries."""

import gc
import os
import threading

import numpy as np
import pytest

import sardonyx
from sardonyx import _native
from sardonyx.capi import onnxruntime_pybind11_state as errors
from support import parse

DOUBLE = parse("g (float[n] x) => (y) { y = Add(x, x) }")
X = np.float32([1, 2, 3])


def doubles(session):
    return session.run(None, {"x": X})[0].tolist() == [2, 4, 6]


def test_devices_are_described_as_in_onnxruntime(host, peer_host):
    described = []
    for each in (host, peer_host):
        each.register()
        (device,) = each.devices()
        described.append((device.ep_vendor, device.ep_metadata, device.ep_options, device.device.type.name))
    assert described[0] == ("Tests", {"kind": "probe", "version": "1.2.3"}, {"colour": "red"}, "CPU")
    described[1][1].pop("library_path", None)
    assert described[1] == described[0]


def test_registering_again_after_unregistering(host, journal):
    for _ in range(3):
        host.register()
        assert sardonyx.get_available_providers()[0] == "CPUExecutionProvider"
        assert "probe" in sardonyx.get_available_providers()
        assert doubles(host.session(DOUBLE))
        host.unregister()
        assert host.devices() == []
        assert "probe" not in sardonyx.get_available_providers()
        assert journal.events()[-2:] == ["ReleaseEp", "ReleaseEpFactory"]


def test_a_session_outlives_the_registration(host, journal):
    session = host.session(DOUBLE)
    host.unregister()
    assert doubles(session)
    assert not [event for event in journal.events() if event.startswith("Release")]
    host.register()
    assert doubles(host.session(DOUBLE))
    journal.read()
    del session
    gc.collect()
    assert journal.events() == ["ReleaseState", "ReleaseNodeComputeInfos", "ReleaseEp", "ReleaseEpFactory"]


def test_unregistering_during_runs(host, journal):
    session = host.session(DOUBLE, quirks="linger")
    results = []
    thread = threading.Thread(target=lambda: results.extend(doubles(session) for _ in range(3)))
    thread.start()
    while thread.is_alive() and not journal.holds("Running"):
        thread.join(0.001)
    assert journal.holds("Running")
    host.unregister()
    thread.join()
    assert results == [True] * 3


def test_a_device_of_an_unregistered_library_is_refused(host):
    host.register()
    options = sardonyx.SessionOptions()
    options.add_provider_for_devices(host.devices(), {})
    host.unregister()
    with pytest.raises(errors.EPFail, match="probe"):
        sardonyx.InferenceSession(DOUBLE.SerializeToString(), options)


def test_a_library_may_bring_several_providers(host, journal):
    host.register("twins")
    assert doubles(host.session(DOUBLE, "twins.second"))
    host.unregister("twins")
    assert journal.events().count("ReleaseEpFactory") == 2


def test_names_must_be_free_and_known(host, example_path):
    host.register()
    with pytest.raises(errors.InvalidArgument, match="registered under that name already"):
        host.register("probe", example_path)
    with pytest.raises(
        errors.InvalidArgument, match=r"No library is registered as 'prob'\. Did you mean 'probe'"
    ):
        sardonyx.unregister_execution_provider_library("prob")
    with pytest.raises(errors.InvalidArgument, match="provider named 'CPUExecutionProvider' already"):
        host.register("CPUExecutionProvider")


def test_a_library_that_clashes_leaves_no_provider_behind(host):
    host.register("twins.second")
    with pytest.raises(errors.InvalidArgument, match=r"'twins\.second' already"):
        host.register("twins")
    assert host.devices("twins") == []


def test_files_that_are_no_plugins(host, probe_path, tmp_path):
    (tmp_path / "text.so").write_text("not a library" * 10)
    (tmp_path / "partial.so").write_bytes(probe_path.read_bytes()[:20000])
    os.mkfifo(tmp_path / "pipe.so")
    for path, error, message in [
        (tmp_path / "missing.so", errors.NoSuchFile, "no such file"),
        ("libnowhere.so", errors.NoSuchFile, "No such file"),
        (tmp_path, errors.InvalidArgument, "not a file"),
        (tmp_path / "pipe.so", errors.InvalidArgument, "not a file"),
        (tmp_path / "text.so", errors.InvalidArgument, "not a shared library"),
        (tmp_path / "partial.so", errors.InvalidArgument, "cut short"),
        (_native.__file__, errors.InvalidArgument, "does not export CreateEpFactories"),
    ]:
        with pytest.raises(error, match=f"Cannot register '{path}' as 'probe': .*{message}"):
            host.register("probe", path)
    host.register()


def test_a_path_may_be_relative_and_need_not_be_a_string(host, probe_path, monkeypatch):
    monkeypatch.chdir(probe_path.parent)
    sardonyx.register_execution_provider_library("probe", probe_path.relative_to(probe_path.parent))
    host.names.append("probe")
    assert doubles(host.session(DOUBLE))


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("refuses", errors.EPFail, "CreateEpFactories failed: no licence was found"),
        ("empty", errors.EPFail, "made no factory"),
        ("no_devices", errors.EPFail, "GetSupportedDevices failed: the driver is missing"),
        ("v0", errors.EPFail, "version 0"),
        ("device_memory", errors.EPFail, "device memory, but no data transfer"),
    ],
)
def test_plugins_that_cannot_be_registered(host, journal, name, error, message):
    with pytest.raises(error, match=message):
        host.register(name)
    assert host.devices(name) == []
    assert journal.events().count("ReleaseEpFactory") == (name not in {"refuses", "empty"})


@pytest.mark.parametrize(
    ("quirk", "message"),
    [
        ("no_compile", "neither Compile nor a kernel registry"),
        ("single", "has no kernel for it"),
        ("editor", "does not implement CreateGraph"),
        ("v27 capture", "graph capture"),
        ("v27 device_memory", "which its device does not list"),
        ("v22", "no GetCapability"),
    ],
)
def test_a_provider_that_needs_what_we_lack(host, quirk, message):
    with pytest.raises((errors.EPFail, errors.NotImplemented), match=message):
        host.session(DOUBLE, quirks=quirk)


@pytest.mark.parametrize(("name", "quirk"), [("v22", ""), ("probe", "v23"), ("pinned_memory", "v27")])
def test_nothing_is_read_past_a_structures_version(host, name, quirk):
    """The probe fills the rest of each structure with `abort`."""
    assert doubles(host.session(DOUBLE, name, quirks=quirk))
