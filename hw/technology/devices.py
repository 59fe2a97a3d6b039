"""Devices that are known by their data sheets."""

from typing import ClassVar

from pydantic import Field as Choice

from ..params import Choices
from .assumptions import sourced

_SHEET = "data sheet"


class DeviceParams(Choices):
    """Link rates are for both directions together, and each device has its own."""

    kind: ClassVar[str] = "device"

    name: str = Choice(default="device", min_length=1, max_length=200, examples=["a name"], description="its label")
    family: str = Choice(default="", max_length=200, examples=["a name"], description="devices that calibrate alike")
    memory_gb: float = sourced(..., 1e-6, 1e6, "memory, in GB of 10^9 bytes; data sheets mostly give GiB", _SHEET)
    memory_tb_s: float = sourced(..., 1e-6, 1e6, "memory bandwidth, TB/s", _SHEET)
    bf16_pflops: float = sourced(..., 1e-9, 1e6, "dense 16-bit PFLOP/s", _SHEET)
    fp8_pflops: float = sourced(0, 0, 1e6, "dense 8-bit PFLOP/s; 0 for none", _SHEET)
    fp4_pflops: float = sourced(0, 0, 1e6, "dense 4-bit PFLOP/s; 0 for none", _SHEET)
    watts: float = sourced(..., 1e-3, 1e6, "most power, W", _SHEET)
    link_gb_s: float = sourced(900, 1e-3, 1e9, "the fast link, GB/s", _SHEET)
    domain: int = sourced(8, 1, 1 << 14, "devices that the fast link joins", _SHEET)
    network_gb_s: float = sourced(100, 1e-3, 1e9, "the network between domains, GB/s")
    vector_share: float = sourced(0.03, 1e-6, 1, "rate of work that is not a matrix product, against 16-bit matrices")
    idle_share: float = sourced(0.25, 0, 1, "share of the most power that it draws while it waits")
    memory_pj_per_bit: float = sourced(3.9, 0, 1e3, "energy of memory traffic", "trade press, for HBM3E")


def _gpu(name: str, family: str, *figures: float, domain: int = 8) -> DeviceParams:
    keys = "memory_gb", "memory_tb_s", "fp4_pflops", "fp8_pflops", "bf16_pflops", "link_gb_s", "network_gb_s", "watts"
    return DeviceParams(name=name, family=family, domain=domain, **dict(zip(keys, figures, strict=True)))


_NVIDIA, _PRESS = "NVIDIA's aiconfigurator system files", "trade press"
GPUS = {
    gpu.name: gpu
    for gpu in (
        _gpu("h100", "hopper", 85.9, 3.35, 0, 1.98, 0.99, 900, 100, 700),
        _gpu("h200", "hopper", 151.4, 4.8, 0, 1.98, 0.99, 900, 100, 700),
        _gpu("b200", "blackwell", 193.3, 7.7, 9, 4.5, 2.25, 1800, 100, 1000),
        _gpu("b300", "blackwell", 288.4, 7.75, 14, 4.5, 2.25, 1800, 200, 1100),
        _gpu("gb300", "blackwell", 298, 8, 15, 5, 2.5, 1800, 200, 1400, domain=72),
        _gpu("mi355x", "cdna4", 288, 8, 10, 5, 2.5, 1075, 100, 1400),
    )
}
GPU_SOURCES = {"h100": _NVIDIA, "h200": _PRESS, "b200": _PRESS, "b300": _NVIDIA, "gb300": _NVIDIA, "mi355x": _PRESS}


def sheet_source(device: DeviceParams, field: str) -> str:
    """Where one of a device's figures comes from."""
    preset, source = GPUS.get(device.name), DeviceParams.model_fields[field].title or ""
    if preset and getattr(preset, field) == getattr(device, field):
        return GPU_SOURCES[device.name] if source == _SHEET else source
    if field in device.model_fields_set:
        return "given"
    return "assumed" if source == _SHEET else source
