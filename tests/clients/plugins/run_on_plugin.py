"""Runs a model wholly on a published plugin: `run_on_plugin.py PACKAGE MODEL FEED.npz [OPTIONS_JSON]`."""

import importlib
import json
import sys
import time

import numpy as np
import onnxruntime

package, model, feed = importlib.import_module(sys.argv[1]), sys.argv[2], dict(np.load(sys.argv[3]))

start = time.perf_counter()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
# ONNX Runtime counts shape arithmetic as fallback, and the WebGPU plugin leaves that to the CPU.
if "sardonyx" in sys.modules or sys.argv[1] != "onnxruntime_ep_webgpu":
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
built_in = {device.ep_name for device in onnxruntime.get_ep_devices()}
if sys.argv[1] == "onnxruntime_ggml":
    package.register()
    provider_options = {"device": "cpu", "threads": "1", "weights": "f32"}
else:
    onnxruntime.register_execution_provider_library("plugin", package.get_library_path())
    provider_options = json.loads(sys.argv[4]) if len(sys.argv) > 4 else {}
devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name not in built_in]
# The WebGPU plugin names the CPU only where there is no GPU.
if sys.argv[1] != "onnxruntime_ep_webgpu":
    devices = [device for device in devices if device.device.type == onnxruntime.OrtHardwareDeviceType.CPU]
results = {"devices": [len(devices)]}
if devices:
    options.add_provider_for_devices(devices[:1], provider_options)
    session = onnxruntime.InferenceSession(model, options)
    results["provider"] = [session.get_providers()[0]]
    results["output"] = session.run(None, feed)[0].tolist()
print(json.dumps({"results": results, "seconds": time.perf_counter() - start}))
