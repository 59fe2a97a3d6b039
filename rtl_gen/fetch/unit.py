"""The fetch thread with all that it drives."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...hw.core.chip_sizes import WAITING_WINDOWS
from ...hw.core.isa import Space
from ...hw.core.machine import Machine
from ..common.block import Block, place
from ..common.records import link, offer, queue, stream_in, stream_out
from ..vector.beats import window_layout
from .copier import Copier
from .panels import PanelCutter, panel_layout
from .pieces import GROUP_BITS, piece_layout
from .requester import Requester
from .sequencer import FetchSequencer
from .streaming_requester import StreamingRequester
from .tiled_panels import TiledCutter
from .word_queues import QUEUED_SPACES, WordQueue, queued_layouts, state_layout


def open_writes_port(machine: Machine) -> dict[str, wiring.Member]:
    """On AXI a write that was accepted has not yet happened, so a chip is told while any is open."""
    return {"writes_open": In(1)} if machine.params.bus == "axi" else {}


def pass_open_writes(m: Module, outer: Any, inner: Any) -> None:
    m.d.comb += [getattr(inner, name).eq(getattr(outer, name)) for name in open_writes_port(outer.machine)]


class FetchUnit(Block):
    """Owns the memory port. It fills the chip's memories, tells the array what to multiply, and writes the results."""

    picks: Signal
    pick: Signal
    logits: Any
    frees_word: Signal
    replies: Any
    requests: Any
    piece: Any
    parameters_copied: Signal
    panel_copied: Signal
    panels: Any
    group: Signal
    ends: Signal
    answer: Signal
    rows: Any
    instructions: Any
    windows: Any
    states: Any
    new_states: Any
    writes_open: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine, self._copier = machine, Copier(machine)
        self._requester = (StreamingRequester if machine.streams else Requester)(machine)
        ports = {
            "picks": In(1),
            "pick": In(machine.index_bits),
            "logits": stream_in(self._requester.logits.payload.shape()),
            "frees_word": In(1),
            "replies": stream_in(self._copier.replies.payload.shape()),
            "requests": stream_out(self._requester.requests.payload.shape()),
            "piece": Out(piece_layout(machine)),
            **dict.fromkeys(("parameters_copied", "panel_copied", "ends"), Out(1)),
            "panels": stream_out(panel_layout(machine)),
            "group": Out(GROUP_BITS),
            "answer": Out(32),
        }
        if machine.streams:
            ports |= {name: stream_out(layout) for name, layout in queued_layouts(machine).items()}
            ports |= {"windows": stream_out(window_layout(machine)), "new_states": stream_in(state_layout(machine))}
        super().__init__("fetch_unit", machine, ports | open_writes_port(machine))

    def build(self) -> Module:
        m, machine = Module(), self.machine
        copier, requester = place(m, "copier", self._copier), place(m, "requester", self._requester)
        unwritten = requester.has_logits
        if open_writes_port(machine):
            unwritten |= requester.requests.valid & requester.requests.payload.write | self.writes_open
        sequencer = place(
            m,
            "sequencer",
            FetchSequencer(machine),
            piece=copier.piece,
            copies_done=copier.idle,
            has_logits=unwritten,
            has_request=requester.requests.valid,
        )
        cutter = place(
            m,
            "cutter",
            (TiledCutter if machine.tiled else PanelCutter)(machine),
            group=sequencer.group,
            frees_word=self.frees_word,
        )
        # This holds all of a router's picks, so the vector engine never has to wait for it.
        picked, picks = queue(m, "picked", sequencer.picks.payload.shape(), machine.depths.picks)
        offer(m, picked, self.picks, index=self.pick)
        for outlet, inlet in (
            (picks, sequencer.picks),
            (sequencer.matrices, cutter.matrices),
            (sequencer.stores, requester.stores),
            (cutter.panels, self.panels),
            (copier.reads, requester.reads),
            (self.replies, copier.replies),
            (self.logits, requester.logits),
            (requester.requests, self.requests),
        ):
            link(m, outlet, inlet)
        # One instruction is at work at a time, so the two never ask together.
        m.d.comb += [
            copier.copies.valid.eq(sequencer.copies.valid | cutter.copies.valid),
            copier.copies.payload.eq(Mux(sequencer.matrices.valid, cutter.copies.payload, sequencer.copies.payload)),
            sequencer.copies.ready.eq(copier.copies.ready),
            cutter.copies.ready.eq(copier.copies.ready),
            self.piece.eq(copier.piece),
            self.parameters_copied.eq(copier.notifies & (copier.piece.space == Space.PARAMETERS)),
            self.panel_copied.eq(copier.notifies & (copier.piece.space == Space.CODES)),
            *(getattr(self, name).eq(getattr(sequencer, name)) for name in ("group", "ends", "answer")),
        ]
        if isinstance(requester, StreamingRequester):
            self._stream(m, sequencer, copier)
            link(m, self.new_states, requester.states)
        return m

    def _stream(self, m: Module, sequencer: FetchSequencer, copier: Copier) -> None:
        machine, rooms = self.machine, {}
        for name, space in QUEUED_SPACES.items():
            outlet = getattr(self, name)
            words = place(m, f"{name}_queue", WordQueue(machine, space, outlet.payload.shape()), piece=copier.piece)
            link(m, words.outlet, outlet)
            rooms[space] = words.room
        sizes, windows = queue(m, "window_sizes", window_layout(machine), WAITING_WINDOWS)
        link(m, sequencer.windows, sizes)
        link(m, windows, self.windows)
        m.d.comb += [
            copier.room.eq(Cat(rooms.get(space, Const(1)) for space in machine.spaces)),
            sequencer.page_copied.eq(copier.notifies & (copier.piece.space == Space.FETCH_CODE)),
        ]
