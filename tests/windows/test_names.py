"""Names of files, which ignore case here."""

import numpy as np
import pytest

import sardonyx
from support import parse


def test_a_saved_model_does_not_replace_its_own_data(tmp_path):
    model = parse("g (float[2048] x) => (y) { y = Add(x, w) }", w=np.arange(2048, dtype=np.float32))
    options = sardonyx.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "MODEL.ONNX")
    with pytest.raises(sardonyx.Error, match="is the same file"):
        sardonyx.InferenceSession(model.SerializeToString(), options)
    assert not any(tmp_path.iterdir())
