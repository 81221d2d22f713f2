"""The machine's devices, as execution providers serve them."""

from __future__ import annotations

import enum
from typing import NamedTuple

from sardonyx import _native
from sardonyx._memory import OrtDeviceMemoryType, OrtMemoryInfo, memory_info_of
from sardonyx._plugins import load_plugins


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtHardwareDevice(NamedTuple):
    """A piece of hardware. The ids are PCI's, or 0."""

    type: OrtHardwareDeviceType
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str]


class OrtEpDevice:
    """A device as one execution provider serves it. `get_ep_devices` makes these."""

    def __init__(self, fields: _native.ProviderDevice) -> None:
        self._fields = fields
        self.ep_name = fields["ep_name"]
        self.ep_vendor = fields["ep_vendor"]
        self.ep_metadata = dict(fields["ep_metadata"])
        #: The provider's default options on this device.
        self.ep_options = dict(fields["ep_options"])
        self.device = _hardware(fields["device"])
        #: It imitates an accelerator on the CPU, so no policy takes it.
        self.is_software = fields["is_software"]

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo | None:
        """Where the provider keeps its tensors; None for `HOST_ACCESSIBLE`."""
        return memory_info_of(self._fields["memory"]) if memory_type == OrtDeviceMemoryType.DEFAULT else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrtEpDevice) and self._fields == other._fields

    def __hash__(self) -> int:
        return hash((self.ep_name, self._fields["index"]))

    def __repr__(self) -> str:
        name = self.device.metadata.get("Description", self.device.vendor)
        return f"<OrtEpDevice {self.ep_name} on {self.device.type.name} {name!r}>"


def _hardware(fields: _native.HardwareDevice) -> OrtHardwareDevice:
    kind = OrtHardwareDeviceType(fields["type"])
    return OrtHardwareDevice(
        kind, fields["vendor_id"], fields["vendor"], fields["device_id"], dict(fields["metadata"])
    )


def get_ep_devices() -> list[OrtEpDevice]:
    """What the providers offer on this machine, the CPU provider's device first."""
    load_plugins()
    return [OrtEpDevice(fields) for fields in _native.provider_devices()]


def get_unserved_devices() -> list[tuple[OrtHardwareDevice, str]]:
    """The hardware that no provider serves, each with the reason."""
    load_plugins()
    return [(_hardware(fields), reason) for fields, reason in _native.unserved_devices()]
