"""The `onnx.backend` of Sardonyx."""

from sardonyx.backend import *  # noqa: F403
from sardonyx.backend import run_model

run = run_model
