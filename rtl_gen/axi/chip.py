"""A decode chip on AXI."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import Out

from ...hw.axi import control_channels, memory_channels
from ..common.block import Block, place, register
from ..common.records import drive, link, moves
from ..common.resets import place_with_reset
from .control import ControlBlock
from .manager import AxiManager
from .ports import AxiTop


class AxiChip(AxiTop):
    """A decoder with an AXI4 manager for its memory, and AXI4-Lite registers and an interrupt for its host.

    The `chip` has nano-kpu's ports, `writes_open` and `ends_position`. It needs some `queued_replies` if its `ready`
    follows a reply's `valid`, and one for each open read if it may take no reply until one of its writes has gone on.
    """

    irq: Signal

    def __init__(
        self, chip: Block, port_bytes: int, address_bits: int, *, queued_replies: int, pipelined: bool
    ) -> None:
        self._chip: Any = chip
        self._port, self._queued_replies, self._pipelined = (port_bytes, address_bits), queued_replies, pipelined
        channels = (*control_channels(), *memory_channels(*self._port))
        super().__init__("axi_chip", (chip.key, queued_replies, pipelined), channels, irq=Out(1))

    def build(self) -> Module:
        m, (port_bytes, address_bits) = Module(), self._port
        control = place_with_reset(m, "control", ControlBlock(address_bits), ~self.rst_n, domain="host")
        manager = AxiManager(port_bytes, address_bits, queued_replies=self._queued_replies, pipelined=self._pipelined)
        place_with_reset(m, "manager", manager, ~self.rst_n, domain="bus")
        chip = place(m, "chip", self._chip, rst_n=self.rst_n & ~control.stops, writes_open=manager.writes_open)
        for block, channels in ((control, control_channels()), (manager, memory_channels(*self._port))):
            for channel in channels:
                inner, outer = getattr(block, channel.name), getattr(self, channel.name)
                self.pass_handshake(m, channel, inner)
                source, sink = (outer, inner) if channel.direction == "in" else (inner, outer)
                m.d.comb += sink.payload.eq(source.payload)
        pairs: tuple[tuple[Any, Any], ...] = (
            (control.commands, chip.cmd),
            (chip.rsp, control.answers),
            (chip.mem_req, manager.requests),
            (manager.replies, chip.mem_rsp),
        )
        for outlet, inlet in pairs:
            link(m, outlet, inlet)
        drive(m, manager, base_page=control.base_page, drops_replies=control.stops)
        drive(m, control, read_fails=manager.read_fails, write_fails=manager.write_fails)
        drive(m, control, bus_open=manager.reads_open | manager.writes_open)
        waits = chip.mem_rsp.ready & ~chip.mem_rsp.valid
        drive(m, control.events, read_wait_cycles=register(m, "waited", waits, 1) if self._pipelined else waits)
        drive(m, control.events, read_beats=moves(manager.m_axi_r), write_beats=moves(manager.m_axi_w))
        drive(m, control.events, positions=chip.ends_position)
        m.d.comb += self.irq.eq(self.rst_n & control.irq)
        return m
