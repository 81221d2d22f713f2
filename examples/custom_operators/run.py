"""Counts vowels with the example library: `python run.py LIBRARY [sardonyx|onnxruntime]`."""

import importlib
import sys

import numpy as np
import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
vowels (string[n] texts) => (float[n, 1] vowels) <int64[1] last = {1}> {
    counts = com.example.CountLetters <letters = "aeiou"> (texts)
    vowels = ReduceSum(counts, last)
}
"""

runtime = importlib.import_module(sys.argv[2] if len(sys.argv) > 2 else "sardonyx")
options = runtime.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
session = runtime.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString(), options)

(vowels,) = session.run(None, {"texts": np.array(["sardonyx", "onomatopoeia"])})
print(vowels.ravel())
