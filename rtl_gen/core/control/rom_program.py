"""A program that is built into the chip."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import Out

from ....hw.core.encoding import FieldWidths, encode
from ....hw.core.instructions import FIRST_INSTRUCTION, Engine, Instruction, Scalar
from ...common.block import Block, flag, named, register
from ...common.records import drive
from .logic_rom import RomWords, look_up
from .ports import Instructions, body_layout, instruction_layout, instruction_port


class RomContents:
    """A program, cut so that a queue need hold only a command's number, and not its fields.

    `bodies` has each engine's distinct commands. In `words`, a command's body is its number among those.
    """

    def __init__(self, program: Sequence[Instruction], widths: FieldWidths) -> None:
        self.layout = instruction_layout(widths, body_layout(Scalar, widths).size)
        head_bits = self.layout["body"].offset
        parts = [divmod(int.from_bytes(encode(each, widths), "little"), 1 << head_bits) for each in program]
        cut = [(each.engine, *part) for each, part in zip(program, parts, strict=True)]
        self.bodies = {engine: sorted({body for own, body, _ in cut if own == engine}) for engine in Engine}
        words = [(body if own is None else self.bodies[own].index(body)) << head_bits | head for own, body, head in cut]
        self.words = (*words[:1] * FIRST_INSTRUCTION, *words)


class RomProgram(Block):
    """Shows the first instruction in the second cycle after reset, and then one in each cycle."""

    instructions: Instructions

    def __init__(self, contents: RomContents) -> None:
        self.rom = RomWords(contents.words, contents.layout.size)
        port = instruction_port(contents.layout, self.rom.address_bits)
        super().__init__("rom_program", (contents.words, contents.layout.size), {"instructions": Out(port)})

    def build(self) -> Module:
        m, shown = Module(), self.instructions
        following = Signal(len(shown.step), init=FIRST_INSTRUCTION)
        columns = look_up(m, "instruction", self.rom, following)
        loads = named(m, "loads", ~shown.valid | shown.done)
        with m.If(loads):
            m.d.sync += following.eq(Mux(shown.jumps, shown.target, following + 1))
        drive(m, shown, valid=flag(m, "has_word", ~shown.jumps, loads), step=register(m, "step", following, loads))
        drive(m, shown, word=self.rom.widened(register(m, "columns", columns, loads)))
        return m
