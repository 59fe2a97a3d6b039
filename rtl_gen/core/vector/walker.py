"""The loops of a vector command."""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....hw.core.instructions import REDUCTIONS, ROW, Element, Finish, Index, Source, Target, Vector
from ....hw.formats.blocks import ceil_log2
from ...common.block import Block, is_any, named, resized
from ...common.records import drive, moves, stream_in, stream_out
from ...common.scaling import bit_length
from ..numbers import constant
from ..ports import command_layout
from .beats import ARRAY_TARGETS, gated, walked_layout
from .params import VectorParams

ROW_BITS = ceil_log2(ROW)


class _Place(NamedTuple):
    """Where the loops stand. A vector is all the rows of one repeat and token."""

    repeat: Value
    ordinal: Value
    token: Value
    row: Value
    part: Value
    surveys: Value
    opens_row: Value
    closes_row: Value
    opens_vector: Value
    closes_vector: Value
    closes_command: Value
    ends_repeat: Value
    ends_command: Value


class Walker(Block):
    """Turns each command into its beats, with the terms of their addresses.

    A beat per cycle, of which the first is offered in the same cycle as its command. The command is taken with the
    last.
    """

    commands: stream.Interface
    walked: stream.Interface

    def __init__(self, params: VectorParams) -> None:
        self.params = params
        commands = stream_in(command_layout(Vector, params.widths, params.tokens))
        super().__init__("vector_walker", params, {"commands": commands, "walked": stream_out(walked_layout(params))})

    def build(self) -> Module:
        m, params, command, beat = Module(), self.params, self.commands.payload, self.walked.payload.beat
        last_element = named(m, "last_element", command.length + command.z - 1, range(2 << params.widths.count))
        at = self._loops(m, last_element)
        m.d.comb += [self.walked.valid.eq(self.commands.valid), self.commands.ready.eq(at.ends_command)]
        for name in "abc":
            self._operand(m, name, at)

        place = named(m, "place", Cat(at.part, at.row))
        is_short = place == last_element[params.lane_bits :]
        dead = (Const(-2, params.lanes + 1) << last_element[: params.lane_bits])[: params.lanes]
        drive(
            m,
            beat,
            subtract=command.subtract,
            nibbles=command.nibbles,
            takes_picks=command.a.source == Source.PICKED,
            place=place,
        )
        drive(
            m,
            beat.finishing,
            **{name: command[name] for name in ("finish", "target", "point", "mxfp8", "rank")},
            **{name: getattr(at, name) for name in ("part", "surveys", "opens_row", "closes_row", "token")},
            live=~gated(dead, is_short),
            in_first_row=at.row == 0,
            closes_command=at.closes_command,
            first_pick=command.first_index + place.shift_left(params.lane_bits),
            opens_pick=at.opens_vector & (command.first_index == 0),
        )
        self._result(m, at)
        return m

    def _loops(self, m: Module, last_element: Value) -> _Place:
        widths, command = self.params.widths, self.commands.payload
        row = Signal(len(last_element) - ROW_BITS, name="row")
        ordinal, repeat = Signal(widths.count, name="ordinal"), Signal(widths.count, name="repeat_number")
        in_last_row = named(m, "in_last_row", row == last_element[ROW_BITS:])
        last_part = last_element[self.params.lane_bits : ROW_BITS]
        part, surveys, opens_row, closes_row = self._parts(m, last_part | (~in_last_row).replicate(len(last_part)))
        closes_vector = named(m, "closes_vector", closes_row & in_last_row)

        ends_row = named(m, "ends_row", moves(self.walked) & closes_row)
        ends_vector = _count(m, row, ends_row, in_last_row)
        tokens = (command.y + command.tokens)[: widths.count]
        is_last_token = named(m, "is_last_token", (ordinal + 1)[:-1] == tokens)
        is_last_repeat = named(m, "is_last_repeat", (repeat + 1)[:-1] == command.repeats)
        ends_repeat = _count(m, ordinal, ends_vector, is_last_token)
        ends_command = _count(m, repeat, ends_repeat, is_last_repeat)
        return _Place(
            repeat=repeat,
            ordinal=ordinal,
            token=named(
                m, "token", Mux(command.routed, self._routed(m, ends_vector, ends_repeat), command.x + ordinal)
            ),
            row=row,
            part=part,
            surveys=surveys,
            opens_row=opens_row,
            closes_row=closes_row,
            opens_vector=named(m, "opens_vector", opens_row & (row == 0)),
            closes_vector=closes_vector,
            closes_command=closes_vector & is_last_token & is_last_repeat,
            ends_repeat=ends_repeat,
            ends_command=ends_command,
        )

    def _parts(self, m: Module, last_part: Value) -> tuple[Value, Value, Value, Value]:
        """The beat's part, and whether it surveys, opens its row and closes it.

        A sum or a block aligns a whole row to its highest exponent. To find that with no register for the row, parts
        1 and up are computed twice, and only surveyed the first time.
        """
        if self.params.parts == 1:
            return Cat(), Const(0), Const(1), Const(1)
        command, step, has_surveyed = self.commands.payload, Signal(len(last_part), name="step"), Signal()
        aligns = (command.finish == Finish.SUM) | is_any(command.target, ARRAY_TARGETS)
        surveys = named(m, "surveys", aligns & ~has_surveyed & last_part.any())
        part = named(m, "part", step + surveys, step.shape())
        is_last = named(m, "is_last_part", part == last_part)
        with m.If(_count(m, step, moves(self.walked), is_last)):
            m.d.sync += has_surveyed.eq(surveys)
        opens_row = named(m, "opens_row", ~has_surveyed & (step == 0))
        return part, surveys, opens_row, named(m, "closes_row", is_last & ~surveys)

    def _routed(self, m: Module, ends_vector: Value, ends_repeat: Value) -> Value:
        """The lowest routed token that this repeat has not yet taken."""
        bits = ceil_log2(self.params.tokens)
        if not bits:
            return Const(0)
        lowest = Signal(bits, name="lowest_token")
        left = resized(self.commands.payload.routed_tokens, 1 << bits) & (Const(-1, 1 << bits) << lowest)[: 1 << bits]
        token = named(m, "routed_token", ~bit_length(m, "tokens_after", left[::-1][1:]))
        with m.If(ends_vector):
            m.d.sync += lowest.eq(Mux(ends_repeat, 0, token + 1))
        return token

    def _index(self, rows: data.View, at: _Place) -> Value:
        options = {Index.ORDINAL: at.ordinal, Index.TOKEN: at.token, Index.REGISTER: self.commands.payload.w}
        index: Value = Const(0)
        for kind, value in options.items():
            index = Mux(rows.index == kind, value, index)
        return index

    def _repeat_offset(self, m: Module, name: str, rows: data.View, at: _Place, bits: int) -> Signal:
        """`repeat * repeat_step`."""
        offset = Signal(bits, name=f"{name}_repeat_offset")
        with m.If(at.ends_repeat):
            m.d.sync += offset.eq(Mux(at.ends_command, 0, offset + rows.repeat_step))
        return offset

    def _operand(self, m: Module, name: str, at: _Place) -> None:
        params, command = self.params, self.commands.payload
        operand, floats = command[name], params.floats
        is_own = named(m, f"{name}_is_own", operand.element == Element.OWN)
        moved = Mux(operand.element == Element.REGISTER, command.w, gated(at.repeat, operand.element == Element.REPEAT))
        own = Cat(Const(0, params.lane_bits), at.part, at.row)
        element = named(m, f"{name}_element", Mux(is_own, own, operand.lane + moved))
        offset = gated(self._repeat_offset(m, name, operand, at, params.widths.address), is_own)
        in_scratch, fixed = operand.source == Source.SCRATCH, constant(floats, 0)
        if name != "a":
            fixed = Mux(operand.source == Source.CONSTANT, command[f"{name}_constant"][: floats.width], fixed)
        drive(
            m,
            self.walked.payload.beat[name],
            reads=in_scratch & (is_own | at.opens_vector),
            address=operand.address + offset,
            lane=element,
            broadcasts=~is_own,
            is_constant=~in_scratch,
            constant=fixed,
        )
        terms = {"index": self._index(operand, at), "steps": element[ROW_BITS:], "row_step": operand.row_step}
        drive(m, self.walked.payload[name], **terms)

    def _result(self, m: Module, at: _Place) -> None:
        """Every target's address is `address + index + offset + steps * row_step`."""
        params, command = self.params, self.commands.payload
        result, batch_bits, segment_bits = (
            command.result,
            ceil_log2(params.mac.batch),
            ceil_log2(len(params.mac.segments)),
        )
        repeat_offset = self._repeat_offset(m, "result", result, at, params.widths.address + segment_bits)
        by_token, reduces = (
            command.target == Target.TOKEN_VECTORS,
            named(m, "reduces", is_any(command.finish, REDUCTIONS)),
        )
        to_array = named(m, "to_array", is_any(command.target, ARRAY_TARGETS))
        to_window = named(m, "to_window", command.target == Target.WINDOW) if params.writes_window else Const(0)
        vector = named(m, "vector", Mux(by_token, at.ordinal, at.repeat))
        vector_row = named(m, "vector_row", at.row + gated(repeat_offset, by_token))
        reduced = command.first_index + at.repeat + gated(command.w, command.target == Target.SHIFTED)
        element = named(m, "result_element", Mux(to_window, command.w, reduced))

        index = Mux(to_array, vector[batch_bits:], Mux(to_window, at.row, self._index(result, at)))
        offset = gated(repeat_offset, ~(to_array | to_window | reduces))
        steps = Mux(to_array, vector_row[segment_bits:], Mux(to_window | reduces, element[ROW_BITS:], at.row))
        # A row's last beat also writes the zeros of the parts that lie wholly past the length.
        own_parts = Mux(at.closes_row, Const(-1, params.parts), 1) << at.part
        parts = Mux(reduces, at.closes_vector << element[params.lane_bits : ROW_BITS], own_parts)
        drive(
            m,
            self.walked.payload.beat.finishing,
            address=result.address + offset,
            written_parts=gated(parts, is_any(command.target, (Target.SCRATCH, Target.SHIFTED))),
            lane=element,
            batch_lane=vector,
            segment=vector_row,
        )
        drive(m, self.walked.payload.finishing, index=index, steps=steps, row_step=result.row_step)


def _count(m: Module, counter: Signal, advances: Value, is_last: Value) -> Signal:
    """Steps one loop, and returns whether it ends in this cycle."""
    with m.If(advances):
        m.d.sync += counter.eq(Mux(is_last, 0, counter + 1))
    return named(m, f"{counter.name}_wraps", advances & is_last)
