"""transformers.js, unchanged, on its own onnxruntime-web and on the package through npm's `overrides`."""

from contextlib import ExitStack

import numpy as np
import pytest

from web import packages
from web.server import serve
from web.tab import PAGE
from web_support import TOOLS, copy_project, output_of, visit
from zoo import WORKLOADS
from zoo.built import SMOLLM2_INT4, smollm2_checkpoint
from zoo.cache import cached_folder
from zoo.hub import HubFile
from zoo.inputs.text import MINILM, SENTENCES

VERSION = "4.3.2"
MANIFEST = {"dependencies": {"@huggingface/transformers": VERSION}}
TASKS = "/site/tasks.js"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder in the hub's layout."""
    folder = tmp_path_factory.mktemp("models")
    names = ("config.json", "tokenizer.json", "tokenizer_config.json")
    files = {f"minilm/{name}": HubFile(MINILM, name).path() for name in names}
    files["minilm/onnx/model.onnx"] = WORKLOADS["minilm-128"].model()
    files["minilm/onnx/model_quantized.onnx"] = WORKLOADS["minilm-int8"].model()
    files |= {f"smollm2/{name}": smollm2_checkpoint() / name for name in (*names, "generation_config.json")}
    files["smollm2/onnx/model_q4.onnx"] = SMOLLM2_INT4.path()
    files["smollm2/onnx/model.onnx.data"] = SMOLLM2_INT4.path().with_suffix(".onnx.data")
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(path)
    return folder


@pytest.fixture(scope="module")
def on_both(browser, tarball, models, tmp_path_factory):
    """Calls a task on Sardonyx, and on the peer."""
    ours = tmp_path_factory.mktemp("overridden")
    packages.install(ours, MANIFEST | {"overrides": {"onnxruntime-web": f"file:{tarball}"}})
    theirs = cached_folder("clients/transformers-web", [VERSION], lambda new: packages.install(new, MANIFEST))

    with ExitStack() as stack:

        def open_site(project):
            site = tmp_path_factory.mktemp("site")
            options = [f"--outDir={site}", "--base=/site/"]
            output_of(TOOLS / "vite", "build", *options, cwd=copy_project("transformers", project))
            runtime = project / "node_modules/onnxruntime-web/dist"
            origin = stack.enter_context(serve({"": PAGE, "site": site, "models": models, "peer": runtime}))
            return stack.enter_context(visit(browser, origin)), {path.name for path in site.rglob("*.wasm")}

        (sardonyx, modules), (peer, _) = open_site(ours), open_site(theirs)
        assert modules
        assert all(name.startswith("sardonyx") for name in modules)
        peer.call(TASKS, "serveRuntimeFrom", "/peer/")
        yield lambda *arguments: [tab.call(TASKS, *arguments) for tab in (sardonyx, peer)]
        assert not [line for line in sardonyx.log if line.startswith("error")]


@pytest.mark.parametrize(
    ("options", "workload"),
    [({}, "minilm-int8"), ({"dtype": "fp32"}, "minilm-128")],
    ids=["default", "float"],
)
def test_embeddings(on_both, options, workload):
    ours, theirs = map(np.array, on_both("embed", "minilm", options, SENTENCES))
    assert ours.shape == (len(SENTENCES), 384)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=WORKLOADS[workload].tolerance * abs(theirs).max())
    assert (ours * theirs).sum(axis=1).min() > 0.99


def test_generation_with_a_cache_and_external_data(on_both):
    weights = {"path": "model.onnx.data", "data": "onnx/model.onnx.data"}
    options = {
        "dtype": "q4",
        "session_options": {"freeDimensionOverrides": {"kv_cache_dim": 64}, "externalData": [weights]},
    }
    ours, theirs = on_both("generate", "smollm2", options, "Monday, Tuesday, Wednesday,", 6)
    assert ours == theirs
    assert "Thursday, Friday" in ours
