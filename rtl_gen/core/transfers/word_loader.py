"""The loader for `LoadWeights`, whose matrices lie in memory as the buffer's words."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Format, LoadWeights
from ....hw.core.weight_words import PanelLayout
from ....hw.formats.blocks import ceil_log2
from ....hw.formats.weights import CODE_BITS
from ....hw.units.mac import MacParams
from ...common.block import Block, counter, named, place, register, resized, select, split
from ...common.records import drive, moves, offer, stream_in, stream_out
from .lanes import below, only
from .loader import Loader
from .reading import ask, beat_in_order, cut, cut_members, recent_bytes, walk_twice
from .staging import decoupled, fields_of, permitted_jobs
from .weight_buffer import BufferShape


def _layouts(mac: MacParams) -> list[PanelLayout]:
    """Returns a layout for each format that the array has, and each number of groups that a word may hold."""
    has = {Format.INT4: mac.has_int4, Format.MXFP4: mac.has_mxfp4}
    formats = [each for each in Format if has.get(each, mac.wide_weights)]
    return [PanelLayout(mac, each, order, 1) for each in formats for order in range(len(mac.segments).bit_length())]


def _by_layout(mac: MacParams, job: data.View, value_of: Callable[[PanelLayout], Any]) -> Value:
    widest, by_format = ceil_log2(len(mac.segments)), {}
    for layout in _layouts(mac):
        by_format.setdefault(layout.format, []).append(value_of(layout))
    (_, first), *others = by_format.items()

    def by_order(options: list[Any]) -> Value:
        return (
            Mux(job.group_order < widest, select(options[:-1], job.group_order), options[-1]) if widest else options[0]
        )

    chosen = by_order(first)
    for each, options in others:
        chosen = Mux(job.format == each, by_order(options), chosen)
    return Value.cast(chosen)


class WordWalker(Block):
    """Follows a matrix's pieces through its beats. Each step ends a piece, a beat or both.

    A piece is a `part` of a word's codes, of at most a beat's length, with any scales that stand before it.
    """

    jobs: stream.Interface
    steps: stream.Interface

    def __init__(self, shape: BufferShape, widths: FieldWidths, port_bytes: int) -> None:
        self.mac, self.part_bytes = shape.mac, min(shape.code_bytes, port_bytes)
        self.parts = shape.code_bytes // self.part_bytes
        job = {"start": ceil_log2(port_bytes), "format": max(Format).bit_length(), "group_order": widths.small}
        job |= dict.fromkeys(("panels", "panel_words"), widths.count)
        step = cut_members(port_bytes) | dict.fromkeys(("starts_group", "ends_word", "is_last"), 1)
        step |= {"part": ceil_log2(self.parts)}
        ports = {"jobs": stream_in(data.StructLayout(job)), "steps": stream_out(data.StructLayout(step))}
        super().__init__("word_walker", (shape.mac, widths, port_bytes), ports)

    def build(self) -> Module:
        m, mac, job = Module(), self.mac, self.jobs.payload
        ends = named(m, "piece_ends", moves(self.steps) & self.steps.payload.emits)
        part, ends_word = counter(m, "part", self.parts, ends)
        word, panel, starts_group = Signal(len(job.panel_words)), Signal(len(job.panels)), Signal(init=1)
        ends_panel = named(m, "ends_panel", ends_word & (word + 1 == job.panel_words))
        is_last = named(m, "is_last", ends_panel & (panel + 1 == job.panels))

        tile_order = ceil_log2(len(mac.segments))
        tiles_order = Mux(job.group_order > tile_order, job.group_order - tile_order, 0).as_unsigned()
        order = named(m, "order", tiles_order + _by_layout(mac, job, lambda each: ceil_log2(each.format.passes)))
        ends_group = named(m, "ends_group", ends_panel | ends_word & (word | ~below(order, len(word))).all())
        with m.If(ends):
            m.d.sync += starts_group.eq(ends_group)
        with m.If(ends & ends_word):
            m.d.sync += word.eq(Mux(ends_panel, 0, word + 1))
        with m.If(ends & ends_panel):
            m.d.sync += panel.eq(Mux(is_last, 0, panel + 1))

        # A command's first piece starts a group, and `cut` needs no other piece's size.
        longest = named(m, "longest", _by_layout(mac, job, lambda each: each.group_bytes + self.part_bytes))
        reach = named(m, "reach", Mux(ends_group, longest, self.part_bytes))
        where = cut(m, job.start, longest, reach, is_last=is_last, steps=moves(self.steps))
        flags = {"starts_group": starts_group, "ends_word": ends_word, "is_last": is_last}
        offer(m, self.steps, self.jobs.valid, part=part, **where._asdict(), **flags)
        m.d.comb += self.jobs.ready.eq(ends & is_last)
        return m


class WordLoader(Loader):
    """Cuts a stream of bytes into words. A part of a word is written in the cycle in which its last byte comes."""

    def __init__(self, shape: BufferShape, widths: FieldWidths, port_bytes: int, pipelined: bool) -> None:
        self.lane_bytes, self.splits_scales = min(shape.code_bytes, port_bytes), False
        super().__init__("word_loader", LoadWeights, shape, widths, port_bytes, pipelined)

    def build(self) -> Module:
        m, shape, command = Module(), self.shape, self.commands.payload
        ahead, behind = (
            place(m, name, WordWalker(shape, self.widths, self.port_bytes)) for name in ("ahead", "behind")
        )
        start = named(m, "start", command.x + command.offset, command.x.shape())
        fields = fields_of(self.commands, "format", "group_order", "panels", "panel_words", "keeps")
        jobs = permitted_jobs(m, self, start=start, **fields)
        job = walk_twice(m, jobs, ahead, behind, "keeps", pipelined=self.pipelined)
        asks, has_room = self._ask(m, jobs.payload, ahead.steps)

        fields = fields_of(behind.steps) | {name: job[name] for name in ("format", "group_order", "keeps")}
        steps = decoupled(m, "uses", behind.steps, self.pipelined, **fields)
        step = steps.payload
        m.d.comb += [
            steps.ready.eq(self.beats.valid & self.may_write),
            self.beats.ready.eq(steps.valid & step.leaves & self.may_write),
        ]
        writes = named(m, "writes", steps.valid & self.beats.valid & step.emits)
        word_ends = named(m, "word_ends", writes & step.ends_word & self.may_write)
        drive(m, self.fill, kept=step.keeps, advance=word_ends, arrived=word_ends & ~shape.is_kept(step.keeps))

        size, group_bytes = behind.part_bytes, max(each.group_bytes for each in _layouts(shape.mac))
        piece = recent_bytes(m, self.beats.payload, moves(self.beats), step.last_byte, group_bytes + size)
        group, codes = named(m, "group", piece[: 8 * group_bytes]), named(m, "part", piece[8 * group_bytes :])
        drive(m, self.codes, valid=writes, address=self.fill.address, data=codes.replicate(behind.parts))
        drive(m, self.codes, strobes=only(step.part, behind.parts))

        fresh = named(m, "fresh_scales", _by_layout(shape.mac, step, lambda each: self._bundles(m, each, group)))
        held = register(m, "held_scales", fresh, writes & step.starts_group)
        scales = held if behind.parts > 1 else Mux(step.starts_group, fresh, held)
        drive(m, self.scales, valid=writes & step.ends_word, address=self.fill.address, strobes=-1, data=scales)
        m.d.comb += self.finished.eq(moves(steps) & step.emits & step.is_last)
        self.show_activity(m, jobs, asks, steps, has_room)
        return m

    def _ask(self, m: Module, job: data.View, steps: stream.Interface) -> tuple[stream.Interface, Value]:
        """Returns the steps that ask, and whether the ring has room for the next."""
        step = steps.payload
        fields = {"beat": beat_in_order(m, steps, job.start), "leaves": step.leaves}
        needs_room = step.emits & (step.part == 0) & ~self.shape.is_kept(job.keeps)
        asks = decoupled(m, "asks", steps, self.pipelined, needs_room=needs_room, **fields)
        has_room = named(m, "has_room", ~asks.payload.needs_room | self.fill.room.any())
        ask(m, self.reads, asks, has_room)
        drive(m, self.fill, claim=moves(asks) & asks.payload.needs_room)
        return asks, has_room

    def _bundles(self, m: Module, layout: PanelLayout, recent: Value) -> Value:
        """The scales and zero points of the group with which `recent` ends, as the buffer holds them."""
        shape, mac, group = self.shape, layout.mac, recent[-8 * layout.group_bytes :]
        # Amaranth rebuilds an expression for each slice that is taken of it, but not a signal.
        wide = split(named(m, "wide_part", group[: 8 * layout.scale_bytes]), 16)
        narrow = split(named(m, "narrow_part", group[8 * layout.scale_bytes :]), 8)
        scales = [resized(each, mac.scale_bits) for each in wide or narrow]
        zeros = [each[:CODE_BITS] for each in narrow] if wide and narrow else [Const(0, CODE_BITS)] * len(scales)
        sharing = len(mac.segments) // layout.groups_per_word
        return Cat(
            kind[(strip * shape.strip_columns + column) * layout.groups_per_word + segment // sharing]
            for segment in range(len(mac.segments))
            for strip in range(shape.strips)
            for kind in (scales, zeros)[: 1 + mac.has_int4]
            for column in range(shape.strip_columns)
        )
