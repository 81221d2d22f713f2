"""`sardonyx devices`."""

from typing import Any

import sardonyx
from sardonyx._cli import arguments, terminal


def devices(as_json: arguments.Json = False) -> None:
    """List CPUs, GPUs and NPUs with the providers that serve them, or why none does."""
    served, unserved = sardonyx.get_ep_devices(), sardonyx.get_unserved_devices()
    if as_json:
        terminal.show_json(
            {
                "devices": [_as_json(each) for each in served],
                "unserved": [{"device": _hardware(each), "reason": reason} for each, reason in unserved],
            }
        )
        return
    rows = [
        (
            each.ep_name,
            "software" if each.is_software else each.device.type.name,
            _name(each.device),
            ", ".join(f"{key}={value}" for key, value in each.ep_options.items()),
        )
        for each in served
    ]
    terminal.show_table("Devices", ["Provider", "Type", "Device", "Options"], rows)
    if unserved:
        reasons = [(each.type.name, _name(each), reason) for each, reason in unserved]
        terminal.show_table("Hardware that no provider serves", ["Type", "Device", "Why"], reasons)


def _name(device: sardonyx.OrtHardwareDevice) -> str:
    ids = f"{device.vendor} {device.vendor_id:04x}:{device.device_id:04x}".strip()
    bus = device.metadata.get("pci_bus_id")
    return device.metadata.get("Description", ids) + (f" at {bus}" if bus else "")


def _hardware(device: sardonyx.OrtHardwareDevice) -> dict[str, Any]:
    return {**device._asdict(), "type": device.type.name}


def _as_json(served: sardonyx.OrtEpDevice) -> dict[str, Any]:
    fields = {name: value for name, value in vars(served).items() if not name.startswith("_")}
    return {**fields, "device": _hardware(served.device)}
