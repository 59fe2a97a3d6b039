"""What the three units have in common, as the vector engine sees them."""

from collections.abc import Mapping
from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...hw.core.isa import Source
from ...hw.core.machine import Machine
from ..common.block import Block, place
from ..common.records import drive
from ..vector.beats import sent_layout
from ..vector.engine import request_layout
from .gearboxes import RowMaker


class UnitLink(Block):
    """A unit with queues for the rows that are `sent` to it, and an answer to each `request` for its results."""

    sends: Signal
    sent: Any
    request: Any
    valid: Signal
    row: Signal
    busy: Signal

    def __init__(self, label: str, machine: Machine, ports: Mapping[str, wiring.Member]) -> None:
        self.machine = machine
        shared = {"sends": In(1), "sent": In(sent_layout(machine)), "request": In(request_layout(machine))}
        shared |= {"valid": Out(1), "row": Out(machine.row_bits), "busy": Out(1)}
        super().__init__(label, machine, shared | dict(ports))

    def answer(self, m: Module, source: Source, count: int, bits: int) -> Any:
        """The stream that takes the unit's result beats."""
        rows = place(m, "rows", RowMaker(self.machine, source, count, bits), request=self.request)
        drive(m, self, valid=rows.valid, row=rows.row)
        return rows.beats
