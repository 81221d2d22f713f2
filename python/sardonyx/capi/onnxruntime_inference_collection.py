"""The classes that ONNX Runtime defines in its module of this name."""

from sardonyx import InferenceSession, IOBinding, OrtDevice, OrtDeviceVendorId, OrtValue, copy_tensors
from sardonyx._memory import get_ort_device_type

Session = InferenceSession

__all__ = [
    "IOBinding",
    "InferenceSession",
    "OrtDevice",
    "OrtDeviceVendorId",
    "OrtValue",
    "Session",
    "copy_tensors",
    "get_ort_device_type",
]
