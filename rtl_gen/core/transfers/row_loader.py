"""The loader for `LoadRows`, which takes the matrices of nano-kpu's images as they lie."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import LoadRows
from ....hw.core.weight_words import STRIP_COLUMNS
from ....hw.formats.blocks import ceil_log2
from ....hw.formats.weights import CODE_BITS, INT_SCALE_BITS
from ...common.block import named, place, register, select, split
from ...common.records import drive, moves
from .corner_turn import CornerTurn
from .lanes import below, masked, only, rotated
from .loader import Loader
from .reading import ask, walk_twice
from .row_walker import SEGMENT_BITS, STRIP_BITS, Array, RowWalker
from .staging import decoupled, fields_of, permitted_jobs
from .weight_buffer import BufferShape


class RowLoader(Loader):
    """Writes each row of a strip into the words of its panels, which pass through a corner turn if there are several.

    The first write to a word clears the rest of it, so columns and segments that fill a word take no time.
    """

    def __init__(self, shape: BufferShape, widths: FieldWidths, port_bytes: int, pipelined: bool) -> None:
        self.lane_bytes, self.splits_scales = 1, shape.bundles > 1
        self.strip_panels = STRIP_COLUMNS // shape.strip_columns
        super().__init__("row_loader", LoadRows, shape, widths, port_bytes, pipelined)

    def build(self) -> Module:
        m, shape, widths, command = Module(), self.shape, self.widths, self.commands.payload
        ahead = place(m, "ahead", RowWalker(shape, widths.count, widths.wide, skips=True))
        behind = place(m, "behind", RowWalker(shape, widths.count, ceil_log2(self.port_bytes), skips=False))
        fields = fields_of(self.commands, "inputs", "columns", "first", "outputs", "keeps")
        for name, address in {"codes": command.x, "scales": command.y, "zeros": command.z}.items():
            fields[name] = Cat(Const(0, STRIP_BITS), address[STRIP_BITS:])
        jobs = permitted_jobs(m, self, group_order=command.w, **fields)
        job = walk_twice(m, jobs, ahead, behind, "keeps", pipelined=self.pipelined)
        asks, has_room = self._ask(m, jobs.payload, ahead.steps)

        steps = decoupled(m, "uses", behind.steps, self.pipelined, keeps=job.keeps, **fields_of(behind.steps))
        step = steps.payload
        # A step that has to wait for the buffer writes the same again.
        is_offered = named(m, "is_offered", steps.valid & (step.blank | self.beats.valid))
        m.d.comb += [
            steps.ready.eq((step.blank | self.beats.valid) & self.may_write),
            self.beats.ready.eq(steps.valid & step.leaves & self.may_write),
        ]
        block = select(split(self.beats.payload, 8 * STRIP_COLUMNS), step.address[STRIP_BITS:])
        row = rotated(m, "row", block, step.offset, 8)
        # A row's bytes, up to those of its scales, from this block on. Later blocks replace those that are not its own.
        earlier = named(m, "earlier", Mux(step.block == 0, 0, step.block * STRIP_COLUMNS - step.offset), range(33))
        marks = named(m, "marks", Mux(is_offered, ~below(earlier, 2 * STRIP_COLUMNS), 0))

        # Row n of a square stands for panel n as well, and writes its scales.
        panel = step.row[: ceil_log2(self.strip_panels)]
        columns = named(m, "columns", below(step.width, STRIP_COLUMNS))
        own_columns = named(m, "own_columns", select(split(columns, shape.strip_columns), panel))
        takes_codes = named(m, "takes_codes", is_offered & (step.array == Array.CODES))
        words = named(m, "words", Mux(step.ends_sheaf & moves(steps), step.words, 0))
        offset = panel * step.tiles + step.tile if len(panel) else step.tile
        drive(m, self.fill, kept=step.keeps, offset=offset, advance=Mux(self.may_write, words, 0))
        self._write_scales(m, step, takes_codes, self._bundle(m, step, row, marks, panel, own_columns), own_columns[0])

        codes = named(m, "codes", masked(row, Mux(step.blank, 0, columns)))
        notes = {
            "address": self.fill.address,
            "is_live": own_columns[0],
            "part": step.row[len(panel) :],
            "arrived": Mux(shape.is_kept(step.keeps), 0, words),
            "finishes": step.is_last,
        }
        if self.strip_panels > 1:
            self._turn(m, codes, Mux(takes_codes, marks[:STRIP_COLUMNS], 0), takes_codes & step.ends_row, notes)
        else:
            where = {"strip": step.strip, "marks": marks, "is_first": step.block == 0}
            self._write_codes(m, takes_codes, split(codes, 8), notes, **where)
        self.show_activity(m, jobs, asks, steps, has_room)
        return m

    def _ask(self, m: Module, job: data.View, steps: stream.Interface) -> tuple[stream.Interface, Value]:
        """Returns the steps that ask, and whether the ring has room for the next."""
        step = steps.payload
        words = Mux(step.starts_sheaf & ~self.shape.is_kept(job.keeps), step.words, 0)
        fields = {"beat": step.address[ceil_log2(self.port_bytes) :], "leaves": step.leaves}
        asks = decoupled(m, "asks", steps, self.pipelined, words=words[: self.shape.ring_words.bit_length()], **fields)
        has_room = named(m, "has_room", asks.payload.words <= self.fill.room if self.shape.ring_words else 1)
        ask(m, self.reads, asks, has_room)
        drive(m, self.fill, claim=Mux(moves(asks), asks.payload.words, 0))
        return asks, has_room

    def _bundle(self, m: Module, step: data.View, row: Value, marks: Value, panel: Value, columns: Value) -> Value:
        """Holds the strip's scales and zero points, and returns those of one panel."""
        octets, held = split(row, 8), []
        for array, bits, count in ((Array.SCALES, 8, INT_SCALE_BITS // 8), (Array.ZEROS, CODE_BITS, 1)):
            name = array.name.lower()
            enables = named(m, f"takes_{name}", Mux(step.array == array, marks, 0))
            whole = Cat(
                register(m, f"{name}{at}", octet[:bits], enables[at]) for at, octet in enumerate(octets * count)
            )
            held.append(masked(select(split(whole, len(whole) // self.strip_panels), panel), columns))
        return named(m, "bundle", Cat(held))

    def _write_scales(self, m: Module, step: data.View, takes_codes: Value, bundle: Value, is_live: Value) -> None:
        count, index = self.shape.bundles, Cat(step.strip, step.row[SEGMENT_BITS:])
        others = [named(m, "other_bundle", Mux(index == 0, 0, bundle))] * (count - 1)
        valid = takes_codes & is_live & (step.row[:SEGMENT_BITS] < self.strip_panels)
        drive(m, self.scales, valid=valid, address=self.fill.address, data=Cat(bundle, *others))
        drive(m, self.scales, strobes=Mux(index == 0, -1, only(index, count)))

    def _turn(self, m: Module, codes: Value, marks: Value, ends_row: Value, notes: dict[str, Value]) -> None:
        layout, columns = data.StructLayout({name: len(note) for name, note in notes.items()}), self.shape.strip_columns
        turn = CornerTurn(self.strip_panels, columns, layout.size)
        place(m, "corner_turn", turn, row=codes, strobes=marks, ends_row=ends_row, row_tag=Cat(notes.values()))
        drive(m, turn, goes_on=self.may_write)
        tag, octets = layout(turn.column_tag), split(turn.column, 8)
        patch: list[Value] = [Cat(octets[column::columns]) for column in range(columns)]
        where = {"strip": Const(0), "marks": Const(-1, columns), "is_first": Const(1)}
        self._write_codes(m, turn.has_column, patch, {name: tag[name] for name in notes}, **where)

    def _write_codes(
        self,
        m: Module,
        valid: Value,
        patch: list[Value],
        notes: dict[str, Value],
        *,
        strip: Value,
        marks: Value,
        is_first: Value,
    ) -> None:
        """`patch` has one part of the codes of each of a strip's columns, and `marks` says which to write."""
        shape, parts = self.shape, self.shape.mac.rows // 2 // self.strip_panels
        clears = Signal()
        if shape.bundles > 1:
            m.d.comb += clears.eq(is_first & (strip == 0) & (notes["part"] == 0))
        others = split(named(m, "other_patch", Mux(clears, 0, Cat(patch))), len(patch[0]))
        rows = named(m, "rows", only(notes["part"], parts, self.strip_panels) | clears.replicate(shape.mac.rows // 2))
        places = [(number, column) for number in range(shape.strips) for column in range(len(patch))]
        codes = Cat(Cat((others if number else patch)[at], others[at].replicate(parts - 1)) for number, at in places)
        strobes = Cat(Mux(clears | (strip == number) & marks[at], rows, 0) for number, at in places)
        drive(m, self.codes, valid=valid & notes["is_live"], address=notes["address"], strobes=strobes, data=codes)
        is_done = valid & self.may_write
        drive(m, self.fill, arrived=Mux(is_done, notes["arrived"], 0))
        drive(m, self, finished=is_done & notes["finishes"])
