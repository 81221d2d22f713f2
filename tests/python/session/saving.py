import onnx

import sardonyx
from support import OPTIMIZED, parse, random

DATA_FILE = "session.optimized_model_external_initializers_file_name"
LEAST_BYTES = "session.optimized_model_external_initializers_min_size_in_bytes"


def save(source, path, config=None, level=OPTIMIZED, options=None):
    options = options or sardonyx.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(path)
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    is_proto = isinstance(source, onnx.ModelProto)
    return sardonyx.InferenceSession(source.SerializeToString() if is_proto else source, options)


def run(path, feed):
    return sardonyx.InferenceSession(path).run(None, feed)


def affine(seed=0):
    text = "g (float[N, 64] x) => (float[N, 64] y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }"
    return parse(text, w=random(64, 64, seed=seed), b=random(64, seed=seed))


FEED = {"x": random(3, 64)}


def files(path):
    return sorted(file.name for file in path.parent.iterdir())
