"""A sweep of single operators beside ONNX Runtime, at the shapes and types of real models."""

from operators.report import markdown
from operators.sweep import Timing, sweep

__all__ = ["Timing", "markdown", "sweep"]
