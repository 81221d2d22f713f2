import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from datasets import Dataset
from onnx.numpy_helper import to_array
from optimum.onnxruntime import AutoCalibrationConfig, AutoQuantizationConfig, ORTQuantizer
from reporting import report
from transformers import AutoTokenizer

source, *sentences = sys.argv[1:]
tokens = dict(AutoTokenizer.from_pretrained(source)(sentences, padding=True))


def nearest_to_the_first(model):
    states = onnxruntime.InferenceSession(model).run(None, tokens)[0]
    embeddings = np.einsum("btd,bt->bd", states, tokens["attention_mask"])
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    return 1 + np.argmax(embeddings[1:] @ embeddings[0])


def quantize(kind, folder):
    quantizer = ORTQuantizer.from_pretrained(source, file_name="onnx/model.onnx")
    only = {"operators_to_quantize": ["MatMul"]}
    ranges = None
    if kind == "static":  # This runs the model, to see how large each value gets.
        dataset = Dataset.from_dict(tokens)
        ranges = quantizer.fit(dataset, AutoCalibrationConfig.minmax(dataset), **only)
    config = AutoQuantizationConfig.avx2(kind == "static", per_channel=False, **only)
    (model,) = Path(quantizer.quantize(config, folder, calibration_tensors_range=ranges)).glob("*.onnx")
    graph = onnx.load(model).graph
    scales = {each.name: each for each in graph.initializer if each.name.endswith("_scale")}
    return {
        f"{kind}_operators": sorted(node.op_type for node in graph.node),
        f"{kind}_scales": [to_array(scales[name]).item() for name in sorted(scales)],
        f"{kind}_nearest": nearest_to_the_first(model),
    }


def work():
    with tempfile.TemporaryDirectory() as folder:
        return quantize("dynamic", Path(folder, "dynamic")) | quantize("static", Path(folder, "static"))


report(work)
