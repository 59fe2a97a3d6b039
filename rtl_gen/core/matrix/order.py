"""The order in which the array takes a command's words."""

from typing import NamedTuple

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ROW, Format, Matrix, Weights
from ....hw.formats.blocks import ceil_div, ceil_log2
from ....hw.units.mac import MacParams
from ...common.block import Block, is_any, named, select
from ...common.records import drive, record
from ..loops import Loop, loop, stride
from ..ports import command_layout
from .window import window_read
from .writer import destination_layout


def word_layout(mac: MacParams, widths: FieldWidths) -> data.StructLayout:
    """A word's place in the weight buffer, its `line` of activations with their live `segments`, and its format."""
    return record(
        from_window=1,
        address=widths.count,
        kept=1,
        releases=1,
        line=widths.address,
        segments=len(mac.segments).bit_length(),
        nibble=2 * mac.wide_weights,
        is_top_nibble=1,
        point=widths.small,
        is_mxfp4=1,
        has_zeros=1,
        ends_sum=1,
        ends_command=1,
    )


def step_layout(mac: MacParams, widths: FieldWidths, *, has_window: bool) -> data.StructLayout:
    """All that `WordOrder` shows for one word."""
    window = {"window": window_read(mac, widths)} if has_window else {}
    return record(word=word_layout(mac, widths), destination=destination_layout(mac, widths.address), **window)


class _Loops(NamedTuple):
    """A product's loops, from the innermost out."""

    nibbles: Loop
    inputs: Loop
    vectors: Loop
    outputs: Loop
    heads: Loop


class WordOrder(Block):
    """Shows where each word of a `command` is, and where its sum goes, and moves to the next on `step`.

    The order is head, panel, group of vectors, tile, nibble. All its counters are offsets that end at zero, so the
    first word shows in the same cycle as the command.
    """

    command: data.View
    step: Signal
    word: data.View
    window: data.View
    destination: data.View

    def __init__(self, mac: MacParams, widths: FieldWidths, cache_passes: int) -> None:
        """Without a window, `cache_passes` is zero."""
        self.mac, self.widths, self.cache_passes = mac, widths, cache_passes
        self.layout = step_layout(mac, widths, has_window=cache_passes > 0)
        ports = {"command": In(command_layout(Matrix, widths, tokens=0)), "step": In(1)}
        ports |= {name: Out(shape) for name, shape in self.layout.members.items()}
        super().__init__("word_order", (mac, widths, cache_passes), ports)

    def build(self) -> Module:
        m, mac, command = Module(), self.mac, self.command
        is_keys, is_values = (
            named(m, f"is_{each.name.lower()}", command.weights == each if self.cache_passes else 0)
            for each in (Weights.KEYS, Weights.VALUES)
        )
        from_window = named(m, "from_window", is_keys | is_values)
        passes: Value = Const(1)
        if mac.wide_weights:
            passes = Mux(from_window, self.cache_passes, select([each.passes for each in Format], command.format))
        nibbles = loop(m, "nibbles", passes, self.step)
        inputs = loop(m, "inputs", Mux(is_values, command.z, command.inputs), nibbles.ends, mac.rows)
        vectors = loop(m, "vectors", (command.y + command.vectors)[: self.widths.count], inputs.ends, mac.batch)
        outputs = loop(m, "outputs", Mux(is_keys, command.z, command.outputs), vectors.ends, mac.cols)
        loops = _Loops(nibbles, inputs, vectors, outputs, loop(m, "heads", command.heads, outputs.ends))

        ends_sum = named(m, "ends_sum", nibbles.is_last & inputs.is_last)
        drive(
            m,
            self.word,
            from_window=from_window,
            address=self._weight_address(m, loops),
            kept=command.weights == Weights.KEPT,
            releases=(command.weights == Weights.RING) & vectors.is_last,
            line=self._activation_line(m, loops),
            segments=inputs.live(ROW),
            nibble=nibbles.done,
            is_top_nibble=nibbles.is_last & (from_window | is_any(command.format, (Format.INT8, Format.INT16))),
            point=command.point,
            is_mxfp4=(command.format == Format.MXFP4) & ~from_window,
            has_zeros=(command.format == Format.INT4) & ~from_window,
            ends_sum=ends_sum,
            ends_command=ends_sum & vectors.is_last & outputs.is_last & loops.heads.is_last,
        )
        ends_row = named(m, "ends_row", outputs.index[: len(self.destination.part)].all() | outputs.is_last)
        self._find_destination(m, loops, ends_row)
        if self.cache_passes:
            self._find_tile(m, loops, is_values, ends_row)
        return m

    def _weight_address(self, m: Module, loops: _Loops) -> Value:
        """The ring counts from its oldest word, which in the last group is always the one that is read."""
        command, bits = self.command, self.widths.count
        word = stride(m, "word_in_panel", bits, 1, self.step, loops.inputs.ends)
        panel = stride(m, "panel_start", bits, word + 1, loops.vectors.ends, loops.heads.ends)
        in_ring = Mux(loops.vectors.is_last, 0, word)
        return Mux(command.weights == Weights.KEPT, command.address + command.w + panel + word, in_ring)

    def _activation_line(self, m: Module, loops: _Loops) -> Value:
        command, bits = self.command, self.widths.address
        tile = stride(m, "tile_offset", bits, command.tile_step, loops.nibbles.ends, loops.inputs.ends)
        head_step = Mux(command.shares_inputs, 0, tile + command.tile_step)
        head = stride(m, "head_offset", bits, head_step, loops.outputs.ends, loops.heads.ends)
        return command.activations + head + tile + loops.vectors.index

    def _find_destination(self, m: Module, loops: _Loops, ends_row: Value) -> None:
        command, mac, bits = self.command, self.mac, self.widths.address
        rows = named(m, "live_rows", loops.outputs.live(ROW))
        row = stride(m, "row_offset", bits, command.row_step * rows, loops.vectors.ends & ends_row, loops.heads.ends)
        group_step = command.vector_step.shift_left(ceil_log2(mac.batch))
        group = stride(m, "group_offset", bits, group_step, loops.inputs.ends, loops.vectors.ends)
        drive(
            m,
            self.destination,
            address=command.result + row + group,
            vector_step=command.vector_step,
            row_step=command.row_step,
            vectors=loops.vectors.items,
            rows=rows,
            part=loops.outputs.index,
            ends_command=self.word.ends_command,
        )

    def _find_tile(self, m: Module, loops: _Loops, turned: Value, ends_row: Value) -> None:
        command, mac, row_bits = self.command, self.mac, ceil_log2(ROW)
        inputs, outputs = loops.inputs, loops.outputs
        by_tile, by_panel = (command.line_step.shift_left(ceil_log2(ceil_div(n, ROW))) for n in (mac.rows, mac.cols))
        position = stride(
            m,
            "position_offset",
            self.widths.address,
            Mux(turned, by_tile, by_panel),
            Mux(turned, loops.nibbles.ends, loops.vectors.ends & ends_row),
            Mux(turned, inputs.ends, outputs.ends),
        )
        from_row = named(m, "outputs_from_row", outputs.items + outputs.done[:row_bits])
        drive(
            m,
            self.window,
            line=command.address + command.w + position + Mux(turned, outputs.done, inputs.done)[row_bits:],
            line_step=command.line_step,
            part=outputs.index,
            positions=Mux(turned, inputs.items, from_row),
            channels=Mux(turned, from_row, inputs.items),
            turned=turned,
            nibble=loops.nibbles.done,
        )
