"""A fetch program that lies in memory."""

from typing import Any

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.chip import STATUS_BAD_HEADER
from ...hw.core.isa import Code, FetchInstruction, Op, Space, flat_fields
from ...hw.core.streaming import PAGE_WORDS, PROGRAM_ADDRESS, STEP_BITS, StreamingMachine
from ...hw.formats.blocks import ceil_log2
from ..common.block import Block, flag, named, register
from ..common.records import moves, offer, stream_out
from .pieces import copy_layout, filled_sram, piece_layout


class PagedProgram(Block):
    """Works as `Program` does, from the one page that it holds. It asks for any other, and waits for the copy.

    A program that does not start with the machine's signature is not run: the chip answers that the header is bad.
    """

    valid: Signal
    word: Signal
    done: Signal
    jumps: Signal
    destination: Signal
    pages: Any
    piece: Any
    copied: Signal

    def __init__(self, machine: StreamingMachine) -> None:
        self.machine, self._layout = machine, data.StructLayout(dict(machine.fetch_widths))
        ports = {"valid": Out(1), "word": Out(self._layout.size), "done": In(1), "jumps": In(1)}
        ports |= {"destination": In(STEP_BITS), "pages": stream_out(copy_layout(machine))}
        super().__init__("paged_program", machine, ports | {"piece": In(piece_layout(machine)), "copied": In(1)})

    @property
    def instruction(self) -> Any:
        return data.View(self._layout, self.word)

    def build(self) -> Module:
        m, machine, within = Module(), self.machine, ceil_log2(PAGE_WORDS)
        step, asked = Signal(STEP_BITS), named(m, "asked", moves(self.pages))
        loads = named(m, "loads", ~self.valid | self.done)
        following = named(
            m, "following", Mux(self.valid, Mux(self.jumps, self.destination, step + 1), step), step.shape()
        )
        waiting = flag(m, "waiting", asked, asked | self.copied)
        has_page, page = (
            flag(m, "has_page", self.copied, asked | self.copied),
            register(m, "page", step[within:], asked),
        )
        page_bytes = PAGE_WORDS * machine.word_bytes(Space.FETCH_CODE)
        offer(
            m,
            self.pages,
            ~self.valid & ~waiting & ~(has_page & (page == step[within:])),
            source=PROGRAM_ADDRESS + step[within:].shift_left(ceil_log2(page_bytes)),
            width=page_bytes,
            runs=1,
            space=Space.FETCH_CODE,
            notifies=1,
        )
        with m.If(loads):
            m.d.sync += step.eq(following)

        words = filled_sram(m, "page_words", machine, self.piece, Space.FETCH_CODE, PAGE_WORDS)
        refusal = Code.pack(
            [flat_fields(FetchInstruction(op=Op.END, immediate=STATUS_BAD_HEADER))], machine.fetch_widths
        )
        word = words.rdata[: len(self.word)]
        m.d.comb += [
            words.re.eq(loads),
            words.raddr.eq(following[:within]),
            self.valid.eq(flag(m, "has_word", has_page & (page == following[within:]), loads)),
            self.word.eq(Mux(step.any() | (word == machine.signature), word, Const(refusal.words[0], len(word)))),
        ]
        return m
