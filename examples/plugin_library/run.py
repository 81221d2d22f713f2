"""Runs a small model on an example plugin: `python run.py LIBRARY [sardonyx|onnxruntime]`."""

import importlib
import sys

import numpy as np
import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
chain (float[n] x) => (float[n] y) { a = Neg(x) b = Relu(a) y = Tanh(b) }
"""

runtime = importlib.import_module(sys.argv[2] if len(sys.argv) > 2 else "sardonyx")
built_in = {device.ep_name for device in runtime.get_ep_devices()}
runtime.register_execution_provider_library("example", sys.argv[1])

devices = [device for device in runtime.get_ep_devices() if device.ep_name not in built_in]
options = runtime.SessionOptions()
options.add_provider_for_devices(devices, {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")  # Sardonyx's default.
session = runtime.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString(), options)

(y,) = session.run(None, {"x": np.array([-2, -1, 1], np.float32)})
print(session.get_providers()[0], "gave", y.round(4))
