"""Has ONNX Runtime save models."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from support import random

LEVELS = {
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "layout": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_LAYOUT,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
#: `source.onnx` as ONNX Runtime saved it. The six versions of .ort are from its releases 1.5.2, 1.6.0, 1.7.0,
#: 1.10.0, 1.13.1 and 1.32.0. For blocks of 16, release 1.32.0 had its block size overwritten in memory.
#: `portable.ort` is from 1.32.0 too, at the extended level, which leaves the layout alone.
STORED = Path(__file__).parent / "stored/onnxruntime"


def saved_by_peer(model, path, level="all", **config):
    """The suffix of `path` chooses the format."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = LEVELS[level]
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return path


def filters(*shape, seed=0):
    """Weights that keep the values of a deep network near 1."""
    return random(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))
