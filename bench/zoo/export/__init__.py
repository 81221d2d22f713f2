"""Recipes that write ONNX files. They run in the export environment, and only `zoo.exports` starts them."""
