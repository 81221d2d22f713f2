"""What ONNX Runtime's extension module has, under the name by which programs import it."""

from sardonyx import *  # noqa: F403
from sardonyx.capi.onnxruntime_pybind11_state import *  # noqa: F403
