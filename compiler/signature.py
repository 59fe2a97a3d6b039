"""The first word of a streaming chip's fetch program, by which the chip refuses a program that is for another."""

import hashlib

from ..hw.core.streaming import StreamingMachine

# Built chips and stored images hold the hash, so what goes into it must never change. A unit's later choices stay out.
_SIGNED_CHOICES = {
    "mac": ("rows", "cols", "weights", "activations", "batch", "wide_weights", "output_bits"),
    "kda": ("heads", "key_dim", "value_dim", "lanes", "state_bits", "vector_bits", "state"),
    "attnres": ("width", "sources", "lanes", "vector_bits", "eps"),
}


def signature_of(machine: StreamingMachine) -> int:
    """It differs between machines that would read a program differently."""
    units = [
        unit and {key: getattr(unit, key) for key in _SIGNED_CHOICES[unit.kind]}
        for unit in (machine.mac, machine.kda, machine.attnres)
    ]
    params = machine.params
    sizes = machine.depths, machine.kda_queue, machine.positions, params.port_bits, params.cache_bits
    shape = units, sizes, machine.vector_widths, machine.fetch_widths, machine.lanes, params.expert_activations
    return int.from_bytes(hashlib.sha256(repr(shape).encode()).digest()[:4])
