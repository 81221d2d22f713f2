import json
import os
import shutil
from pathlib import Path

import pytest

import sardonyx
from sardonyx._measure.runtimes import Runtime

BUILD = Path(os.environ.get("SARDONYX_TEST_BUILD") or Path(__file__).parents[3] / "build/dev")
BUILT = BUILD / "tests/cpp/c_api/plugin"


@pytest.fixture(scope="session", autouse=True)
def _plugins_are_built():
    if (reason := BUILT.parent / "skipped.txt").exists():
        pytest.skip(reason.read_text())


@pytest.fixture(scope="session")
def probe_path():
    """tests/cpp/c_api/plugin/probe_provider.cc, which says what it does."""
    return BUILT / "libprobe_provider.so"


@pytest.fixture(scope="session")
def example_path():
    return BUILT / "libchain_provider.so"


@pytest.fixture(scope="session")
def device_path():
    """The example with device memory, whose addresses fault if the host reads through them."""
    return BUILT / "libdevice_provider.so"


@pytest.fixture(scope="session")
def operators_path():
    """tests/cpp/c_api/plugin/probe_operators.cc, which says what each operator does."""
    return BUILT / "libprobe_operators.so"


class Host:
    """A runtime, and the libraries that a test has registered with it."""

    def __init__(self, module, probe):
        self.module, self.probe, self.names = module, probe, []

    def register(self, name="probe", path=None):
        self.module.register_execution_provider_library(name, str(path or self.probe))
        self.names.append(name)

    def unregister(self, name="probe"):
        self.names.remove(name)
        self.module.unregister_execution_provider_library(name)

    def devices(self, name="probe"):
        return [device for device in self.module.get_ep_devices() if device.ep_name == name]

    def session(self, model, name="probe", *, options=None, fallback=None, **provider_options):
        if not self.names:
            self.register(name)
        options = options or self.module.SessionOptions()
        options.add_provider_for_devices(self.devices(name), provider_options)
        arguments = {"fallback": True} if fallback and self.module is sardonyx else {}
        source = model if isinstance(model, Path | bytes) else model.SerializeToString()
        return self.module.InferenceSession(source, options, **arguments)

    def close(self):
        for name in self.names.copy():
            self.unregister(name)


@pytest.fixture
def host(probe_path):
    host = Host(sardonyx, probe_path)
    yield host
    host.close()


@pytest.fixture(scope="session")
def probe_copy(probe_path, tmp_path_factory):
    """A loaded plugin remembers one runtime's API, so the other runtime gets a copy."""
    return shutil.copy(probe_path, tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def peer_host(probe_copy):
    host = Host(Runtime.named("onnxruntime").module, probe_copy)
    yield host
    host.close()


class Journal:
    """What the probe has printed, and what was logged, since either was last read."""

    def __init__(self, capture):
        self.capture = capture

    def read(self):
        lines = (line.partition(" ") for line in self.capture.readouterr().out.splitlines())
        return [(event, json.loads(detail)) for event, _, detail in lines]

    def events(self):
        return [event for event, _ in self.read()]

    def holds(self, event):
        """Safe while the probe prints, unlike `read`, which empties the file under it."""
        return f"{event} ".encode() in os.pread(1, os.fstat(1).st_size, 0)

    def details(self, wanted):
        return [detail for event, detail in self.read() if event == wanted]

    def log(self):
        return self.capture.readouterr().err


@pytest.fixture
def journal(capfd):
    return Journal(capfd)
