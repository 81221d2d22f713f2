"""Each architecture as onnxruntime-genai's builder makes it, run by genai on both runtimes."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from tests.clients.conftest import ENVIRONMENT, EXEC

from zoo.genai_builder import REQUIREMENTS, builder_python
from zoo.process import run_step

from .architectures import EXACT, ROUNDING, WITHOUT_PEER, folder_name

pytestmark = pytest.mark.heavy
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def errors_of(client_folder, tmp_path_factory):
    """For each position, the largest difference in the logits, as a share of the largest logit."""

    def build(folder):
        command = [builder_python(), HERE / "build_models.py", folder]
        run_step("Building each architecture", command, {"PYTHONPATH": "", "ORT_DISABLE_TELEMETRY": "1"})

    sources = [(HERE / name).read_text() for name in ("architectures.py", "build_models.py")]
    models = client_folder("genai-models", [*REQUIREMENTS, *sources], build)

    def decode(launcher, builds):
        results = tmp_path_factory.mktemp("logits")
        folders = [models / folder_name(each) for each in builds]
        command = [*launcher, builder_python(), HERE / "decode.py", results, *folders]
        subprocess.run(command, env=ENVIRONMENT, check=True)
        return {each: np.load(results / f"{folder_name(each)}.npy") for each in builds}

    ours = decode(EXEC, [*EXACT, *ROUNDING])
    theirs = decode((), [each for each in ours if each not in WITHOUT_PEER])
    theirs |= {each: np.load(models / folder_name(each) / "expected.npy") for each in WITHOUT_PEER}

    def errors(build):
        for logits in (theirs[build], ours[build]):
            assert logits.dtype == np.float32, str(logits)
        assert ours[build].shape == theirs[build].shape
        return np.abs(ours[build] - theirs[build]).max(1) / np.abs(theirs[build]).max()

    return errors


@pytest.mark.parametrize("build", EXACT)
def test_every_position_agrees(errors_of, build):
    assert errors_of(build).max() < 1e-4


@pytest.mark.parametrize("build", ROUNDING)
def test_positions_agree_but_for_rounding(errors_of, build):
    # Rounding may send a token to another expert, which no tolerance covers.
    assert np.quantile(errors_of(build), 0.9) < 0.03
