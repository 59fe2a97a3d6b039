"""The AXI4-Lite control block."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ...hw.axi import PAGE_BITS, control_channels
from ...hw.core.chip import START_COMMAND
from ...hw.core.registers import (
    COUNTER_BITS,
    COUNTERS,
    IDENTITY,
    OFFSETS,
    REGISTER_BITS,
    REGISTERS,
    Control,
    Interrupt,
    Status,
)
from ..common.block import Block, flag, named, register, select, split, stream_ports
from ..common.records import drive, moves, offer, record, stream_in, stream_out

_WORD_BYTES = REGISTER_BITS // 8


class ControlBlock(Block):
    """Starts runs and reports on them. A register takes two cycles to read and three to write.

    A bad base, a bus error or an abort `stops` the chip. A run ends once the chip has answered or stopped, and nothing
    is open on the bus. `events` has a bit for each counter after the first.
    """

    s_axil_aw: stream.Interface
    s_axil_ar: stream.Interface
    s_axil_w: stream.Interface
    s_axil_b: stream.Interface
    s_axil_r: stream.Interface
    commands: stream.Interface
    answers: stream.Interface
    events: data.View
    bus_open: Signal
    read_fails: Signal
    write_fails: Signal
    base_page: Signal
    stops: Signal
    irq: Signal

    def __init__(self, address_bits: int) -> None:
        ports = {
            **stream_ports(control_channels()),
            "commands": stream_out(record(data=REGISTER_BITS)),
            "answers": stream_in(record(data=REGISTER_BITS)),
            "events": In(record(**dict.fromkeys(list(COUNTERS)[1:], 1))),
            **dict.fromkeys(("bus_open", "read_fails", "write_fails"), In(1)),
            "base_page": Out(address_bits - PAGE_BITS),
            "stops": Out(1),
            "irq": Out(1),
        }
        super().__init__("control", address_bits, ports)

    def build(self) -> Module:
        m, data = Module(), self.s_axil_w.payload.data
        writes = self._accept_writes(m)

        def given(name: str, bit: int) -> Value:
            return self._addressed(writes, name, 0) & data[bit.bit_length() - 1]

        busy, ends = Signal(name="busy"), Signal(name="ends")
        starts = named(m, "starts", given("control", Control.START) & ~busy)

        def since_start(name: str, event: Value) -> Signal:
            return flag(m, name, ~starts, starts | event)

        base, is_bad_base = self._base(m, writes & ~busy)
        faults = {
            Status.READ_ERROR: since_start("read_error", self.read_fails),
            Status.WRITE_ERROR: since_start("write_error", self.write_fails),
            Status.ABORTED: since_start("aborted", given("control", Control.ABORT) & busy),
            Status.BAD_BASE: flag(m, "bad_base", is_bad_base, starts),
        }
        answered = since_start("answered", self.answers.valid)
        m.d.comb += [
            self.stops.eq(Cat(faults.values()).any()),
            ends.eq(busy & (answered | self.stops) & ~self.bus_open),
            self.answers.ready.eq(1),
        ]
        m.d.sync += busy.eq(starts | busy & ~ends)
        offer(m, self.commands, flag(m, "commanding", starts, starts | self.commands.ready | ends), data=START_COMMAND)
        done = named(m, "done", answered & ~busy & ~self.stops)
        status = {Status.BUSY: busy, Status.DONE: done, **faults}

        enabled = Signal(len(Interrupt), name="interrupts_enabled")
        with m.If(self._addressed(writes, "interrupt_enable", 0)):
            m.d.sync += enabled.eq(data)
        causes = {Interrupt.END: ends, Interrupt.POSITION: busy & self.events.positions & enabled[1]}
        pending = Cat(
            flag(m, f"{str(each.name).lower()}_pending", cause, cause | starts | given("interrupt", each))
            for each, cause in causes.items()
        )
        m.d.comb += self.irq.eq(flag(m, "interrupting", (enabled & pending).any(), 1))
        values = {
            "identity": Const(IDENTITY),
            "control": Const(0),
            "status": Cat(status[each] for each in Status),
            "interrupt_enable": enabled,
            "interrupt": pending,
            "answer": Mux(done, register(m, "answer", self.answers.payload.data, self.answers.valid), 0),
            "base": base,
        }
        for name in COUNTERS:
            values[name] = count = Signal(COUNTER_BITS, name=name)
            m.d.sync += count.eq(Mux(starts, 0, count + (busy if name == "cycles" else busy & self.events[name])))
        self._answer_reads(m, values)
        return m

    def _accept_writes(self, m: Module) -> Value:
        """Takes the address and the data together, a cycle after both have come, so that no ready follows a valid."""
        writes, responses = Signal(name="writes"), self.s_axil_b
        m.d.sync += writes.eq(self.s_axil_aw.valid & self.s_axil_w.valid & ~writes & ~responses.valid)
        m.d.comb += [self.s_axil_aw.ready.eq(writes), self.s_axil_w.ready.eq(writes)]
        offer(m, responses, flag(m, "responding", writes, writes | responses.ready), resp=0)
        return writes

    def _addressed(self, writes: Value, name: str, byte: int) -> Value:
        word, lane = divmod(OFFSETS[name] + byte, _WORD_BYTES)
        return writes & (self.s_axil_aw.payload.addr[2:] == word) & self.s_axil_w.payload.strb[lane]

    def _base(self, m: Module, writes: Value) -> tuple[Value, Value]:
        """The address, and whether the host has set a bit of it that is not kept."""
        lanes, parts, strays = split(self.s_axil_w.payload.data, 8), [], []
        kept = ((1 << len(self.base_page)) - 1 << PAGE_BITS).to_bytes(REGISTERS["base"].words * _WORD_BYTES, "little")
        for byte, mask in enumerate(kept):
            lane, is_written = lanes[byte % _WORD_BYTES], self._addressed(writes, "base", byte)
            if mask != 0xFF:
                strays.append(flag(m, f"stray_base{byte}", (lane & (mask ^ 0xFF)).any(), is_written))
            if mask:
                parts.append(Signal(8, name=f"base{byte}"))
                with m.If(is_written):
                    m.d.sync += parts[-1].eq(lane)
        m.d.comb += self.base_page.eq(Cat(parts)[PAGE_BITS % 8 :])
        return Cat(Const(0, PAGE_BITS), self.base_page), Cat(strays).any()

    def _answer_reads(self, m: Module, values: dict[str, Value]) -> None:
        asks, replies, words = self.s_axil_ar, self.s_axil_r, []
        for name, each in REGISTERS.items():
            words += split(named(m, f"{name}_value", values[name], unsigned(each.words * REGISTER_BITS)), REGISTER_BITS)
        word = register(m, "read_word", select(words, asks.payload.addr[2:]), moves(asks))
        offer(m, replies, flag(m, "replying", moves(asks), moves(asks) | replies.ready), data=word, resp=0)
        drive(m, asks, ready=~replies.valid)
