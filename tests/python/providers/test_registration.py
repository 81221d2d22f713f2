"""Scoped registration from Python, and plugins that installed packages bring."""

import copy
import re
import sys
from pathlib import Path

import pytest

import sardonyx
from providers.samples import CONV_RELU, CPU, DISABLED, IMAGE, VULKAN, options_with, places
from sardonyx import _plugins, _registration
from support import assert_same

EXAMPLE = Path(__file__).parents[3] / "examples" / "plugin"
UNFUSED_ON_VULKAN, FUSED_ON_CPU = [("Conv", VULKAN), ("Relu", VULKAN)], [("FusedConv", CPU)]


def test_relu_stays_unfused_for_clap_alone(tmp_path):
    for name in ("clap", "other"):
        (tmp_path / f"{name}.onnx").write_bytes(CONV_RELU)
    options = options_with(**{DISABLED: "GeluFusion"})
    before = copy.deepcopy(options._config)
    with sardonyx.register_onnx_provider(
        VULKAN,
        {"device_id": 0},
        only_models=["clap"],
        session_config_entries={DISABLED: "ConvActivationFusion"},
    ):
        clap = sardonyx.InferenceSession(tmp_path / "other.onnx", options, label="clap")
        other = sardonyx.InferenceSession(tmp_path / "other.onnx", options)
        assert places(sardonyx.InferenceSession(tmp_path / "clap.onnx")) == UNFUSED_ON_VULKAN
        assert places(sardonyx.InferenceSession(tmp_path / "clap.onnx", label="music")) == FUSED_ON_CPU
    assert (places(clap), places(other)) == (UNFUSED_ON_VULKAN, FUSED_ON_CPU)
    assert_same(clap.run(None, IMAGE), other.run(None, IMAGE))
    assert options._config == before
    assert places(sardonyx.InferenceSession(tmp_path / "clap.onnx")) == FUSED_ON_CPU


@pytest.mark.parametrize(
    ("scope", "label", "joins"),
    [
        ({"only_models": "clap"}, "clap", True),
        ({"only_models": "clap"}, "c", False),
        ({"only_models": []}, "clap", False),
        ({"exclude_models": "clap"}, "clap", False),
        ({"exclude_models": {"a", "b"}, "position": "before_cuda"}, None, True),
    ],
)
def test_a_scope_is_one_label_or_many(scope, label, joins):
    with sardonyx.register_onnx_provider(VULKAN, **scope):
        assert (VULKAN in sardonyx.InferenceSession(CONV_RELU, label=label).get_providers()) == joins


def test_static_shapes_name_the_missing_dimension(capfd):
    options = sardonyx.SessionOptions()
    with sardonyx.register_onnx_provider(VULKAN, needs_static_shapes=True):
        assert sardonyx.InferenceSession(CONV_RELU, options).get_providers() == [CPU]
        assert "no size is set for 'batch'" in capfd.readouterr().err
        options.add_free_dimension_override_by_name("batch", 1)
        assert sardonyx.InferenceSession(CONV_RELU, options).get_providers() == [VULKAN, CPU]


@pytest.mark.parametrize(
    ("keywords", "error"),
    [({"position": "last"}, ValueError), ({"only_models": [1]}, TypeError), ({"options": [0]}, TypeError)],
)
def test_malformed_arguments_are_refused(keywords, error):
    with pytest.raises(error, match="got"):
        sardonyx.register_onnx_provider(VULKAN, **keywords)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package's entry points out as pip does, and loads them as a new process would."""
    contexts = []

    def remembered(origin):
        contexts.append(_registration.PluginContext(origin))
        return contexts[-1]

    def run(entry_points, **modules):
        metadata = tmp_path / "sample-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
        lines = [f"{name} = {target}" for name, target in entry_points.items()]
        (metadata / "entry_points.txt").write_text("\n".join(["[sardonyx.plugins]", *lines]))
        for name, source in modules.items():
            (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(_plugins, "PluginContext", remembered)
        monkeypatch.setattr("sardonyx._session.load_plugins", _plugins._Loader().load_once)

    _plugins.load_plugins()
    known = set(sys.modules)
    yield run
    for name in set(sys.modules) - known:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]
    for context in contexts:
        for registration in context._made:
            registration.undo()


def test_the_example_plugin(install):
    project = (EXAMPLE / "pyproject.toml").read_text()
    entry_points = dict(re.findall(r'entry-points."sardonyx.plugins"\]\n(\S+) = "(.*)"', project))
    install(entry_points, clap_on_vulkan=(EXAMPLE / "clap_on_vulkan.py").read_text())
    clap = sardonyx.InferenceSession(CONV_RELU, label="clap")
    assert (places(clap), places(sardonyx.InferenceSession(CONV_RELU))) == (UNFUSED_ON_VULKAN, FUSED_ON_CPU)
    assert "plugin 'clap-on-vulkan'" in clap._sess.explanation()["entries"][0]["origin"]


def test_a_broken_plugin_is_reported_once_and_leaves_nothing_behind(install, capfd):
    install(
        {"absent": "no_such_module", "halfway": "halfway", "quits": "quits:register", "sound": "sound"},
        halfway=f"def register(ctx):\n ctx.register_onnx_provider({VULKAN!r})\n raise OSError('no card')",
        quits="raise SystemExit(3)",
        sound=(
            f"import sardonyx\ndef register(ctx):\n sardonyx.InferenceSession({CONV_RELU!r})\n"
            f" ctx.register_onnx_provider({VULKAN!r}, only_models='mine')"
        ),
    )
    assert sardonyx.InferenceSession(CONV_RELU).get_providers() == [CPU]
    assert sardonyx.InferenceSession(CONV_RELU, label="mine").get_providers() == [VULKAN, CPU]
    reports = capfd.readouterr().err.splitlines()
    assert [line.split("'")[1] for line in reports] == ["absent", "halfway", "quits"]
    assert "no card" in reports[1]
