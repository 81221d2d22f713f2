"""Where a value lies, in ONNX Runtime's terms."""

import enum
import operator
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sardonyx import _native
from sardonyx._plugins import load_plugins
from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument

#: The number of the host's memory among the engine's spaces.
HOST = 0


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtDeviceVendorId(enum.IntEnum):
    """PCI vendor ids."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


#: As `OrtHardwareDeviceType` numbers them.
_GPU, _NPU = 1, 2
_DEVICE_TYPES = {
    "cpu": 0,
    "gpu": 1,
    "cuda": 1,
    "vulkan": 1,
    "webgpu": 1,
    "fpga": 2,
    "npu": 3,
    "cann": 3,
    "dml": 4,
}
_VENDORS = {
    "cuda": OrtDeviceVendorId.NVIDIA,
    "cann": OrtDeviceVendorId.HUAWEI,
    "dml": OrtDeviceVendorId.MICROSOFT,
    "vulkan": 0x10000,  # Khronos.
    "webgpu": OrtDeviceVendorId.NONE,
}


def get_ort_device_type(device_type: str) -> int:
    if device_type not in _DEVICE_TYPES:
        raise ValueError(
            f"Unsupported device type: {device_type!r}. It is one of {', '.join(_DEVICE_TYPES)}."
        )
    return _DEVICE_TYPES[device_type]


class OrtDevice:
    """Names a device's memory. It serves as both of ONNX Runtime's classes of this name."""

    #: Empty unless it names one API's memory, as "cuda" does and "gpu" does not.
    _api = ""

    def __init__(self, *numbers: "int | OrtDevice") -> None:
        """Takes a device type, a memory type, an optional vendor id and a device id; or another device."""
        self._numbers: tuple[int, ...]
        match numbers:
            case (OrtDevice() as other,):
                self._numbers, self._api = other._numbers, other._api
            case (int(kind), int(memory), int(index)):
                self._numbers = (kind, memory, 0, index)
            case (int(kind), int(memory), int(vendor), int(index)):
                self._numbers = (kind, memory, vendor, index)
            case _:
                raise ValueError(f"Make a device with OrtDevice.make('cpu', 0); got OrtDevice{numbers}.")

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        vendor = vendor_id if vendor_id >= 0 else _VENDORS.get(ort_device_name, 0)
        device = OrtDevice(get_ort_device_type(ort_device_name), 0, int(vendor), operator.index(device_id))
        device._api = ort_device_name if ort_device_name in _VENDORS else ""
        return device

    cpu = staticmethod(lambda: _DEVICE_TYPES["cpu"])
    gpu = cuda = webgpu = staticmethod(lambda: _DEVICE_TYPES["gpu"])
    npu = cann = staticmethod(lambda: _DEVICE_TYPES["npu"])
    fpga = staticmethod(lambda: _DEVICE_TYPES["fpga"])
    dml = staticmethod(lambda: _DEVICE_TYPES["dml"])
    default_memory = staticmethod(lambda: int(OrtDeviceMemoryType.DEFAULT))

    def device_type(self) -> int:
        return self._numbers[0]

    def device_mem_type(self) -> int:
        return self._numbers[1]

    def device_vendor_id(self) -> int:
        return self._numbers[2]

    def device_id(self) -> int:
        return self._numbers[3]

    mem_type = device_mem_type
    vendor_id = device_vendor_id

    def _get_c_device(self) -> "OrtDevice":
        return self

    def __repr__(self) -> str:
        return f"OrtDevice{self._numbers}"


def short_name(memory: str) -> str:
    """Gives "webgpu" for "WebGPU_Buffer"."""
    return memory.partition("_")[0].lower()


def space_of(device: "str | OrtDevice", device_id: int = 0, vendor_id: int = -1) -> int:
    """The engine's number for that memory, whose device this opens."""
    if device == "cpu":
        return HOST
    if not isinstance(device, OrtDevice):
        try:
            device = OrtDevice.make(device, device_id, vendor_id)
        except ValueError as error:
            raise RuntimeError(str(error)) from None
    if device.device_type() == OrtDevice.cpu() or device.mem_type() == OrtDeviceMemoryType.HOST_ACCESSIBLE:
        return HOST
    load_plugins()
    hardware = _NPU if device.device_type() in (OrtDevice.npu(), OrtDevice.fpga()) else _GPU
    try:
        return _native.find_space(device._api, hardware, device.vendor_id(), device.device_id())
    except InvalidArgument as error:
        raise RuntimeError(str(error)) from None


@dataclass
class OrtMemoryInfo:
    """Names an allocator and its device."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    _device: OrtDevice = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        kind = short_name(self.name)
        self._device = OrtDevice.make(kind if kind in _DEVICE_TYPES else "gpu", self.device_id)

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        _alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> "OrtMemoryInfo":
        mem_type = OrtMemType.DEFAULT if device_mem_type == OrtDeviceMemoryType.DEFAULT else OrtMemType.CPU
        info = OrtMemoryInfo(name, allocator_type, device_id, mem_type)
        info._device = OrtDevice(device_type, device_mem_type, vendor_id, device_id)
        return info

    @property
    def device_mem_type(self) -> OrtDeviceMemoryType:
        return OrtDeviceMemoryType(self._device.device_mem_type())

    @property
    def device_vendor_id(self) -> int:
        return self._device.device_vendor_id()


def memory_info_of(kind: "_native.MemoryKind | None") -> OrtMemoryInfo:
    """None stands for the host's memory."""
    if kind is None:
        return OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)
    name, hardware, vendor, index = kind
    info = OrtMemoryInfo(name, OrtAllocatorType.ORT_DEVICE_ALLOCATOR, index, OrtMemType.DEFAULT)
    info._device = OrtDevice(_DEVICE_TYPES["gpu" if hardware == _GPU else "npu"], 0, vendor, index)
    return info


class CopiedBytes(NamedTuple):
    """The elements of the tensors that have gone from the host to devices, and back."""

    to_devices: int
    to_host: int


class OrtArenaCfg:
    """The settings of one of ONNX Runtime's arenas. Sardonyx has none."""

    max_mem = 0
    arena_extend_strategy = -1
    initial_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = -1
    max_power_of_two_extend_bytes = -1

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        """Takes the first four settings in order, or a dict of any."""
        names = [name for name, default in vars(OrtArenaCfg).items() if isinstance(default, int)]
        names = [name for name in names if not name.startswith("_")]
        match settings:
            case (Mapping() as given,) if set(given) <= set(names):
                vars(self).update(given)
            case (_, _, _, _):
                vars(self).update(zip(names, settings, strict=False))
            case _:
                raise RuntimeError(f"OrtArenaCfg takes four numbers or a dict with keys among {names}.")


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """Changes nothing: each session has its own buffers. Warns of a limit, which would go unenforced."""
    space_of(memory_info._device)
    if arena is not None and arena.max_mem > 0:
        warnings.warn(
            "Sardonyx has no shared arena, so max_mem limits nothing. Set each session's config entry "
            "session.memory_limit_bytes.",
            stacklevel=2,
        )


def create_and_register_allocator_v2(
    _provider: str, memory_info: OrtMemoryInfo, _options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    """The same as `create_and_register_allocator`."""
    create_and_register_allocator(memory_info, arena)
