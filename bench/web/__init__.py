"""The npm package in headless Chromium: the benchmark against onnxruntime-web, and what tests/web shares."""
