"""The vector engine."""

from collections.abc import Sequence
from typing import Any

from amaranth import Signal
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import Vector
from ...common.block import Block
from ..ports import ReadPort, activation_write, engine_ports, pick_read, scratch_read, scratch_write, window_write
from .params import VectorParams


class VectorEngine(Block):
    """Runs `Vector` commands. `reads` are for a, b and c. They and `write` must be the scratchpad's first ports."""

    commands: Any
    finished: Signal
    activity: Signal
    reads: Sequence[ReadPort]
    write: Any
    activations: Any
    window: Any
    picks: Any

    def __init__(self, params: VectorParams) -> None:
        self.params, address = params, params.widths.address
        ports = engine_ports(Vector, params.widths, params.tokens) | {
            "reads": Out(scratch_read(address)).array(3),
            "write": Out(scratch_write(address)),
            "activations": Out(activation_write(address, params.mac)),
            "picks": In(pick_read(params.tokens, params.ranks, params.pick_bits)),
        }
        ports |= {"window": Out(window_write(address, params.cache_passes))} if params.writes_window else {}
        super().__init__("vector_engine", params, ports)
