"""A site that ships only MiniLM's operators, made by `make reduced TARGET=web`."""

import subprocess

import numpy as np
import pytest

from web_support import ROOT, model, refused
from zoo import WORKLOADS

pytestmark = pytest.mark.heavy

MINILM = WORKLOADS["minilm-128"]


@pytest.fixture(scope="module")
def reduced(tmp_path_factory):
    out = tmp_path_factory.mktemp("reduced site")
    command = ["make", "-C", ROOT, "reduced", "TARGET=web", f"MODELS={MINILM.model()}", f"OUT={out}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return out, result.stdout


def test_it_is_proved_and_small(reduced):
    out, said = reduced
    assert "runs, with the full build's results." in " ".join(said.split())
    assert "may be slower" not in said
    assert (out / "licenses/highway.txt").is_file()
    for name in ("sardonyx.wasm", "sardonyx-relaxed.wasm"):
        assert (out / name).stat().st_size <= 1_500_000


def test_a_page_runs_its_model_and_is_told_what_another_lacks(reduced, site, start):
    url, feed = site.publish("minilm.onnx", MINILM.model()), MINILM.feeds()[0]
    small = start(wasmPaths=site.publish("reduced", reduced[0]))
    np.testing.assert_equal(small.create(url).run(**feed), start().create(url).run(**feed))
    with refused(r"Add these lines:\nai.onnx;21;Sin"):
        small.create(model("g (float[2] x) => (float[2] y) { y = Sin(x) }"))
