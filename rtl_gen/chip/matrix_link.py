"""The MAC array with its weight store and its activations."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ...hw.core.chip_sizes import panel_queue_entries
from ...hw.core.isa import Format, Source, Target
from ...hw.core.machine import Machine
from ...hw.formats.blocks import EXPONENT_BITS, ceil_log2
from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import SEGMENT_ROWS
from ..common.block import flag, named, place, register, select, split
from ..common.fifo import RegisterFifo
from ..common.records import link, moves, offer, queue, stream_in, tally
from ..common.sram import Sram
from ..fetch.panels import panel_layout
from ..fetch.pieces import GROUP_BITS, piece_layout, store_word
from ..fetch.tiled_panels import by_format, group_order
from ..mac.array import MacArray
from ..vector.beats import goes_to_array
from ..vector.numbers import EXPONENT
from .fp8_rounder import Fp8Rounder
from .gearboxes import RowJoiner, rounded_block
from .links import UnitLink
from .weight_store import WeightStore


class MatrixLink(UnitLink):
    """Feeds the array a tile per cycle, from each panel whose weights and activations have both arrived."""

    piece: Any
    group: Signal
    panels: Any
    panel_copied: Signal
    frees_word: Signal

    def __init__(self, machine: Machine) -> None:
        ports = {
            "piece": In(piece_layout(machine)),
            "group": In(GROUP_BITS),
            "panels": stream_in(panel_layout(machine)),
            "panel_copied": In(1),
            "frees_word": Out(1),
        }
        super().__init__("matrix_link", machine, ports)

    def build(self) -> Module:
        m, machine, params = Module(), self.machine, self.machine.params
        depth = panel_queue_entries(machine)
        inlet, panels = queue(m, "panel_queue", panel_layout(machine), depth)
        link(m, self.panels, inlet)
        array, panel, segments = place(m, "array", MacArray(machine.mac)), panels.payload, len(machine.mac.segments)
        activations, completed = self._activations(m)
        new_weights = tally(m, "new_weights", depth + 2, self.panel_copied, moves(panels) & panel.loads)
        new_inputs = tally(m, "new_inputs", machine.depths.activations, completed, moves(panels) & panel.waits)

        room = Signal()
        arrived = (~panel.loads | new_weights.any()) & (~panel.waits | new_inputs.any())
        read = named(m, "read", panels.valid & arrived & room)
        word, column_tile = Signal(len(panel.segments)), Signal(range(max(2, params.panel_columns // params.mac_cols)))
        tile, nibble, last_pass, group = self._passes(m, panel, word)
        segment = tile.shift_left(ceil_log2(segments))
        segments_left = named(m, "segments_left", panel.segments - segment)
        columns_left = named(m, "columns_left", panel.columns - column_tile.shift_left(ceil_log2(params.mac_cols)))
        last_tile = named(m, "last_tile", (segments_left <= segments) & last_pass)
        last_columns = named(m, "last_columns", columns_left <= params.mac_cols)
        with m.If(read):
            m.d.sync += word.eq(Mux(last_tile, 0, word + 1))
        with m.If(read & last_tile):
            m.d.sync += column_tile.eq(Mux(last_columns, 0, column_tile + 1))
        store = place(
            m,
            "store",
            WeightStore(machine),
            piece=self.piece,
            group=register(m, "tile_group", group, read) if machine.tiled else group,
            read=read,
            word=store_word(machine, panel.word + word, panel.ring),
            starts_group=~Cat(nibble, segment & select([0, 1, 3], group)).any(),
            column_tile=column_tile,
            live_columns=Cat(columns_left > at for at in range(params.mac_cols)),
            live_segments=Cat(segments_left > at for at in range(segments)),
        )

        fetched = flag(m, "fetched", read, room)
        tiles = {name: getattr(store, name) for name in ("codes", "scales", "zeros")}
        if machine.mac.has_mxfp4:
            tiles["mxfp4"] = register(m, "is_mxfp4", panel.format == Format.MXFP4, read)
            m.d.comb += store.mxfp4.eq(tiles["mxfp4"])
        if machine.mac.wide_weights:
            # A wide code's zero point is the middle of its range: 8 in the top nibble, and 0 in the others.
            is_wide = register(m, "is_wide", by_format(panel.format, lambda form: int(form.passes > 1)), read)
            middle = Cat(Const(0, CODE_BITS - 1), register(m, "is_top_nibble", last_pass, read))
            zeros = Mux(is_wide, middle.replicate(len(store.zeros) // CODE_BITS), store.zeros)
            tiles |= {"nibble": register(m, "tile_nibble", nibble, read), "zeros": zeros}
        exponent, last = register(m, "exponent", -panel.point, read), register(m, "last", last_tile, read)
        offer(m, array.weights, fetched, exponent=exponent, last=last, **tiles)
        m.d.comb += [
            room.eq(~fetched | array.weights.ready),
            activations.re.eq(read),
            activations.raddr.eq(panel.activation + tile),
            array.activations.valid.eq(fetched),
            array.activations.payload.eq(activations.rdata),
            panels.ready.eq(read & last_tile & last_columns),
            self.frees_word.eq(read & last_columns & panel.ring),
            self.busy.eq(moves(array.weights)),
        ]
        self._results(m, array.results)
        return m

    def _passes(self, m: Module, panel: Any, word: Signal) -> tuple[Value, Value, Value | int, Value]:
        """A word's tile and nibble, whether it is that tile's last, and the order of its panel's groups."""
        if not self.machine.tiled:
            return word, Cat(), 1, self.group
        tile = named(m, "tile", by_format(panel.format, lambda form: word.shift_right(ceil_log2(form.passes))))
        last_nibble = named(m, "last_nibble", by_format(panel.format, lambda form: form.passes - 1))
        nibble = named(m, "nibble", word[:2] & last_nibble)
        group = named(m, "group_order", by_format(panel.format, group_order), self.group.shape())
        return tile, nibble, named(m, "last_pass", nibble == last_nibble), group

    def _activations(self, m: Module) -> tuple[Sram, Value]:
        """The macro, and the cycle in which a vector's last word is written."""
        machine, mac = self.machine, self.machine.mac
        sends, bits = named(m, "sends_here", self.sends & goes_to_array(machine, self.sent.target)), mac.activation_bits
        block = max(SEGMENT_ROWS, machine.lanes)
        joiner = place(m, "joiner", RowJoiner(machine, mac.rows, block, bits + 1), enable=sends, sent=self.sent)
        pairs = zip(
            split(joiner.integers, block * (bits + 1)), split(joiner.tops, EXPONENT.width, is_signed=True), strict=True
        )
        blocks = [
            rounded_block(m, f"input{at}_", machine, split(each, bits + 1), top, bits)
            for at, (each, top) in enumerate(pairs)
        ]
        exponents = (each[-EXPONENT_BITS:].replicate(block // SEGMENT_ROWS) for each in blocks)
        word = Cat(*(each[:-EXPONENT_BITS] for each in blocks), *exponents)
        if machine.params.expert_activations == "mxfp8":
            word = Mux(self.sent.target == Target.MAC_FP8, self._as_mxfp8(m, named(m, "plain_word", word)), word)
        sram = Sram(machine.depths.activations, len(word))
        place(m, "activations", sram, we=sends & joiner.fills, waddr=self.sent.address, wdata=word)
        return sram, sends & self.sent.last_row

    def _as_mxfp8(self, m: Module, word: Value) -> Value:
        mac = self.machine.mac
        mantissas, exponents = word[: mac.rows * mac.activation_bits], word[mac.rows * mac.activation_bits :]
        segments = zip(
            split(mantissas, SEGMENT_ROWS * mac.activation_bits), split(exponents, EXPONENT_BITS), strict=True
        )
        rounders = [
            place(m, f"fp8_segment{at}", Fp8Rounder(mac.activation_bits), mantissas=values, exponent=exponent)
            for at, (values, exponent) in enumerate(segments)
        ]
        return Cat(*(each.rounded for each in rounders), *(each.new_exponent for each in rounders))

    def _results(self, m: Module, results: Any) -> None:
        """A result goes straight to the vector engine if none is ahead of it."""
        params = self.machine.params
        beats = self.answer(m, Source.MAC, params.mac_cols, params.vector_bits)
        newest = Cat(results.payload.mantissas, results.payload.exponents)
        if not params.mac_queue:
            m.d.comb += [beats.valid.eq(results.valid), beats.payload.eq(newest), results.ready.eq(beats.ready)]
            return
        waiting = place(m, "waiting", RegisterFifo(len(newest), params.mac_queue))
        m.d.comb += [
            beats.valid.eq(waiting.outlet.valid | results.valid),
            beats.payload.eq(Mux(waiting.outlet.valid, waiting.outlet.payload, newest)),
            waiting.outlet.ready.eq(beats.ready),
            waiting.inlet.valid.eq(results.valid & (waiting.outlet.valid | ~beats.ready)),
            waiting.inlet.payload.eq(newest),
            results.ready.eq(waiting.inlet.ready),
        ]
