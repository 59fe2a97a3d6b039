"""The read-only macro, and a program that is stepped through in one."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ...hw.core.isa import Code
from ...hw.formats.blocks import ceil_log2
from .block import Block, flag, named, place, register
from .sram import Macro


class Rom(Macro):
    """Two combinational read ports. Synthesis prices this block and does not map it."""

    raddr1: Signal
    rdata1: Signal
    raddr2: Signal
    rdata2: Signal

    def __init__(self, label: str, words: Sequence[int], width: int) -> None:
        self.resize(len(words), width)
        self.words = (*words, *[0] * (self.depth - len(words)))
        address, word = In(ceil_log2(self.depth)), Out(self.width)
        ports = {"raddr1": address, "rdata1": word, "raddr2": address, "rdata2": word}
        super().__init__(f"{label}_rom", (label, self.words, self.width), ports)

    def build(self) -> Module:
        m = Module()
        m.submodules.words = words = Memory(shape=self.width, depth=self.depth, init=self.words)
        for address, word in ((self.raddr1, self.rdata1), (self.raddr2, self.rdata2)):
            port = words.read_port(domain="comb")
            m.d.comb += [port.addr.eq(address), word.eq(port.data)]
        return m


class Program(Block):
    """Shows one instruction at a time. On `done` it goes on to the next, or to `destination` if it `jumps`."""

    valid: Signal
    step: Signal
    word: Signal
    done: Signal
    jumps: Signal
    destination: Signal

    def __init__(self, label: str, code: Code) -> None:
        self.code = code
        step = max(1, ceil_log2(len(code.words)))
        ports = {"valid": Out(1), "step": Out(step), "word": Out(code.width)}
        super().__init__(label, (label, code), ports | {"done": In(1), "jumps": In(1), "destination": In(step)})

    @property
    def instruction(self) -> Any:
        return data.View(data.StructLayout(dict(self.code.widths)), self.word)

    def build(self) -> Module:
        m = Module()
        loads = named(m, "loads", ~self.valid | self.done)
        following = Mux(self.valid, Mux(self.jumps, self.destination, self.step + 1), 0)
        following = named(m, "following", following, self.step.shape())
        rom = place(m, "rom", Rom(self.label, self.code.words, self.code.width), raddr1=following, raddr2=0)
        m.d.comb += [
            self.valid.eq(flag(m, "started", 1, loads)),
            self.step.eq(register(m, "current_step", following, loads)),
            self.word.eq(register(m, "current_word", rom.rdata1[: self.code.width], loads)),
        ]
        return m
