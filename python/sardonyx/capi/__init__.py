"""Names that programs import from inside ONNX Runtime's package."""
