"""Any device as the rates and energies that the model works with, in bytes, operations, seconds and joules."""

from dataclasses import dataclass

from ...hw.technology.devices import DeviceParams

UNLIMITED = 1e30


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Link rates are for one direction. `fp4_rate` is for NVFP4, and `mixed_rate` for other 4-bit weights.

    `is_cores` marks a die of our designs, which cuts the matrices that a GPU engine copies to every rank. Only a die
    has `cores`, their `clock_hz` and an `area_mm2`.
    """

    memory_bytes: float
    memory_rate: float
    fp4_rate: float
    mixed_rate: float
    byte_rate: float
    wide_rate: float
    state_rate: float
    vector_rate: float
    link_rate: float
    network_rate: float
    domain: int
    idle_watts: float
    matrix_watts: float
    vector_watts: float
    joules_per_byte: float
    array_batch: int = 1
    step_tokens: float = UNLIMITED
    step_sequences: float = UNLIMITED
    is_cores: bool = False
    cores: int = 0
    clock_hz: float = 0
    area_mm2: float = 0
    dollars_per_s: float = 0
    dollars_per_joule: float = 0


def sheet_hardware(device: DeviceParams, engine: str) -> Hardware:
    """A device draws its rated power when its memory and its arithmetic are both at their peaks."""
    wide, memory_rate = device.bf16_pflops * 1e15, device.memory_tb_s * 1e12
    byte = device.fp8_pflops * 1e15 or wide
    # Marlin's kernels widen 4-bit weights to 16 bits, and a GPU without FP4 units runs NVFP4 through them.
    is_widened = "marlin" in engine.lower()
    active_watts = device.watts * (1 - device.idle_share)
    memory_watts = min(active_watts, memory_rate * 8e-12 * device.memory_pj_per_bit)
    return Hardware(
        memory_bytes=device.memory_gb * 1e9,
        memory_rate=memory_rate,
        fp4_rate=wide if is_widened else device.fp4_pflops * 1e15 or wide,
        mixed_rate=wide if is_widened else byte,
        byte_rate=byte,
        wide_rate=wide,
        state_rate=wide * device.vector_share,
        vector_rate=wide * device.vector_share,
        link_rate=device.link_gb_s * 1e9 / 2,
        network_rate=device.network_gb_s * 1e9 / 2,
        domain=device.domain,
        idle_watts=device.watts - active_watts,
        matrix_watts=active_watts - memory_watts,
        vector_watts=active_watts - memory_watts,
        joules_per_byte=memory_watts / memory_rate,
    )
