"""The commands take the files that ONNX Runtime saved."""

import shutil

import numpy as np
import pytest

from peer_files import STORED, filters, saved_by_peer

FILES = [STORED / "version-6.ort", STORED / "blocks-of-16.onnx"]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.suffix)
def test_each_command(cli, path):
    assert "com.microsoft.nchwc" in cli("inspect", path).out
    assert "sardonyx.FusedConv" in cli("inspect", "--optimized", path).out
    assert "peaks" in cli("run", path).out
    assert "CPUExecutionProvider" in cli("explain", path).out
    assert "Conv" in cli("profile", path).out
    assert cli("verify", path, "--json").json["passed"] is True


def test_ops_finds_them_in_a_folder(cli, tmp_path):
    shutil.copy(FILES[0], tmp_path)
    assert "com.microsoft.nchwc;1;AveragePool,Conv," in cli("ops", tmp_path).out


@pytest.mark.parametrize("name", ["saved.ort", "saved.onnx"])
def test_verify_searches_past_blocked_images(cli, save, tmp_path, name):
    source = save(
        """g (float[1, 3, 6, 6] x) => (float[1, 24, 4, 4] y) {
            a = Conv(x, first)
            b = Conv(a, second)
            c = Sin(b)
            [spoil] d = Mul(c, nan)
            e = Conv(d, second)
            y = Cos(e)
        }""",
        first=filters(24, 3, 3, 3),
        second=filters(24, 24, 1, 1),
        nan=np.float32(np.nan),
    )
    fault = cli("verify", saved_by_peer(source, tmp_path / name), "--json", status=1).json["first_fault"]
    assert fault["node"] == "spoil"
