"""Of ONNX Runtime's tools for transformers, only what programs use for inference."""
