"""Counts the changes of a module's nets, from its inputs and registers in pairs of consecutive cycles.

Each net is one integer with a bit for every instance and cycle, so a gate is evaluated once for all of them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...hw.formats.blocks import Flags
from ...hw.rtl import RtlModule
from ...inputs.errors import ToolError
from ...sim.probes import Probe, bits_of, signals_of
from .circuits import Circuit
from .netlist import Net

Columns = dict[str, list[int]]


def probes_of(module: RtlModule, circuit: Circuit | None) -> list[Probe]:
    """A module's ports and, unless it is a macro, the signals that its flip-flops hold."""
    widths, names = signals_of(module), {port.name for port in module.ports}
    names |= {name for name, *_ in _held_bits(circuit)} if circuit else set()
    return [Probe(name, width) for name, width in widths.items() if name in names]


def _held_bits(circuit: Circuit) -> list[tuple[str, int, bool]]:
    """The generator's signal for each flip-flop, its bit, and whether the cell's state is the opposite of that."""
    held = []
    for placed in circuit.flip_flops:
        output = min(placed.outputs, key=placed.cell.inverts)
        found = re.fullmatch(r"(~?)(\w+)(?:\[(\d+)\])?", circuit.module.labels.get(placed.outputs[output], ""))
        if not found:
            raise ToolError(f"a {placed.cell.name} in {circuit.module.name} holds no signal of the RTL by name")
        is_opposite = bool(found[1]) ^ placed.cell.inverts(output) ^ placed.cell.stores_opposite
        held.append((found[2], int(found[3] or 0), is_opposite))
    return held


@dataclass(frozen=True)
class Lanes:
    """The bits of a net's integer: every instance in each of the `earlier` samples, then in the sample after each."""

    instances: int
    earlier: np.ndarray

    @property
    def half(self) -> int:
        return self.instances * len(self.earlier)

    def columns(self, texts: Sequence[Sequence[bytes]], probes: Sequence[Probe]) -> Columns:
        """Each probe's bits, from each instance's samples."""
        bits = np.stack([bits_of(each, probes) for each in texts], axis=1)
        lanes = bits[np.concatenate([self.earlier, self.earlier + 1])].reshape(2 * self.half, -1)
        packed = np.ascontiguousarray(np.packbits(lanes, axis=0, bitorder="little").T)
        numbers = (int.from_bytes(column.tobytes(), "little") for column in packed)
        return {probe.text: [next(numbers) for _ in range(probe.width)] for probe in probes}

    def mask(self, chosen: Flags) -> int:
        """Picks some of the pairs from either half."""
        return int.from_bytes(np.packbits(np.repeat(chosen, self.instances), bitorder="little").tobytes(), "little")

    def changes(self, value: int) -> int:
        return value ^ value >> self.half


def net_values(circuit: Circuit, lanes: Lanes, own: Columns, children: Mapping[str, Columns]) -> dict[Net, int]:
    """Without delays, so a net changes at most once in a cycle."""
    module, ones = circuit.module, (1 << 2 * lanes.half) - 1
    values: dict[Net, int] = {"0": 0, "1": ones}
    for port in module.ports:
        if port.direction == "input" and port.name in own:
            values |= zip(module.port_nets[port.name], own[port.name], strict=True)
    for child in circuit.children:
        for port, bits in children[child.name].items():
            values |= zip(child.pins.get(port, ()), bits, strict=False)
    states = [own[name][place] ^ ones * is_opposite for name, place, is_opposite in _held_bits(circuit)]
    circuit.settle(values, states, lambda _, value: value & ones)
    return values


def accessed_bits(macro: RtlModule, lanes: Lanes, own: Columns, mask: int) -> tuple[int, int]:
    """The bits read, and those written: whole words, or the bytes that are marked."""
    width = macro.macro_width
    reads, writes = (own[name][0] >> lanes.half & mask for name in ("re", "we"))
    if "wstrb" in own:
        return width * reads.bit_count(), 8 * sum((writes & each >> lanes.half).bit_count() for each in own["wstrb"])
    return width * reads.bit_count(), width * writes.bit_count()
