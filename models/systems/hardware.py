"""Any device as the rates and energies that the model works with, in bytes, operations, seconds and joules."""

from dataclasses import dataclass

from ...hw.technology.devices import DeviceParams

UNLIMITED = 1e30


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Link rates are for one direction. `mixed_rate` is for 4-bit weights with wider activations.

    A weight is read again after `weight_reuse` tokens. `is_cores` marks a die of our designs: it has no chunkwise
    recurrence, reads state and cache for each token, and cuts the matrices that a GPU engine copies to every rank.
    """

    memory_bytes: float
    memory_rate: float
    fp4_rate: float
    mixed_rate: float
    byte_rate: float
    wide_rate: float
    attention_rate: float
    state_rate: float
    vector_rate: float
    link_rate: float
    network_rate: float
    domain: int
    idle_watts: float
    matrix_watts: float
    vector_watts: float
    joules_per_byte: float
    weight_reuse: float = UNLIMITED
    is_cores: bool = False


def sheet_hardware(device: DeviceParams) -> Hardware:
    """With its memory and its arithmetic both at their peaks, it draws its rated power."""
    wide, memory_rate = device.bf16_pflops * 1e15, device.memory_tb_s * 1e12
    byte = device.fp8_pflops * 1e15 or wide
    active_watts = device.watts * (1 - device.idle_share)
    memory_watts = min(active_watts, memory_rate * 8e-12 * device.memory_pj_per_bit)
    return Hardware(
        memory_bytes=device.memory_gb * 1e9,
        memory_rate=memory_rate,
        fp4_rate=device.fp4_pflops * 1e15 or byte,
        mixed_rate=byte,
        byte_rate=byte,
        wide_rate=wide,
        attention_rate=wide,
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
