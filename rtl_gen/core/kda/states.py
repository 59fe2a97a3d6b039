"""Brings each pass's state to the KDA unit, and takes the new state away."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....hw.core.sizes import WAITING_PASSES, state_ports
from ....hw.core.state_words import state_word_bits
from ....hw.formats.blocks import EXPONENT_BITS, EXPONENT_MIN
from ....hw.units.kda import KdaParams
from ...common.banked import can_read, sequential_sram
from ...common.block import Block, counter, flag, named, place, register
from ...common.records import drive, moves, offer, queue, stream_in, stream_out, tally
from ..ports import state_words
from .passes import Place, ending_layout, pass_layout


class StateMover(Block):
    """Moves a word in each cycle from its pass's source to `old_words`, and from `new_words` to the pass's sink.

    A pass's first word shows two cycles after the pass came. One with no token goes straight to its sink, in its turn.
    Each sends its ending with its last word. Less than a head is ever on its way, so no word is read before the pass
    ahead has written it. One memory holds the kept words and, with `has_working_head`, one more head.
    """

    passes: stream.Interface
    old_words: stream.Interface
    new_words: stream.Interface
    endings: stream.Interface
    states_in: stream.Interface
    states_out: stream.Interface
    working: Signal
    awaiting_memory: Signal

    def __init__(
        self,
        kda: KdaParams,
        address_bits: int,
        kept_words: int,
        memory_ports: int,
        *,
        has_working_head: bool,
        has_queues: bool,
    ) -> None:
        self.kda, self.address_bits, self.kept_words, self.has_queues = kda, address_bits, kept_words, has_queues
        self.depth = kept_words + has_working_head * kda.words_per_head
        self.macro_ports = state_ports(self.depth, kda.words_per_head, memory_ports)
        ports = {
            "passes": stream_in(pass_layout(address_bits, kept_words)),
            "old_words": Out(state_words(kda)),
            "new_words": In(state_words(kda)),
            "endings": stream_out(ending_layout(address_bits)),
            "working": Out(1),
            "awaiting_memory": Out(1),
        }
        ports |= {"states_in": In(state_words(kda)), "states_out": Out(state_words(kda))} if has_queues else {}
        super().__init__(
            "state_mover", (kda, address_bits, kept_words, memory_ports, has_working_head, has_queues), ports
        )

    def build(self) -> Module:
        m, words, layout = Module(), self.kda.words_per_head, pass_layout(self.address_bits, self.kept_words)
        inlet, waiting = queue(m, "waiting", layout, WAITING_PASSES)
        # A pass begins only when the last but one has ended, so this queue is never found full.
        begun, ending = queue(m, "begun", layout, 2)
        fetch, room, leaves, bank_is_busy = Signal(), Signal(), Signal(), Signal()
        word, last_word = counter(m, "fetched_word", words, fetch)
        left, last_left = counter(m, "left_word", words, leaves)
        fetched = flag(m, "fetched", fetch, room)
        m.d.comb += [
            self.passes.ready.eq(
                tally(m, "waiting_level", WAITING_PASSES, inlet.valid, waiting.ready) != WAITING_PASSES
            ),
            inlet.valid.eq(moves(self.passes)),
            inlet.payload.eq(self.passes.payload),
            fetch.eq(waiting.valid & room & ~bank_is_busy & (tally(m, "on_the_way", words, fetch, leaves) != words)),
            waiting.ready.eq(fetch & last_word),
            begun.valid.eq(fetch & (word == 0)),
            begun.payload.eq(waiting.payload),
            ending.ready.eq(leaves & last_left),
        ]

        first, to = waiting.payload, ending.payload
        source, steps = (register(m, f"fetched_{name}", first[name], fetch) for name in ("source", "steps"))
        old, new = (Signal(state_word_bits(self.kda), name=name) for name in ("old", "new"))
        held = self._zero_word()
        if self.depth:
            sram = place(
                m,
                "heads",
                sequential_sram(self.depth, len(old), self.macro_ports),
                re=fetch & (first.source >= Place.KEPT),
                raddr=self._address(first.source, first.kept, word),
                we=leaves & (to.sink >= Place.KEPT),
                waddr=self._address(to.sink, to.kept, left),
                wdata=new,
            )
            m.d.comb += bank_is_busy.eq((first.source >= Place.KEPT) & ~can_read(sram))
            held = Mux(source >= Place.KEPT, sram.rdata[: len(old)], held)
        lacks_word, lacks_room = Signal(), Signal()
        has_old, takes_old = named(m, "has_old", fetched & ~lacks_word), Signal()
        has_new = named(m, "has_new", ending.valid & Mux(to.steps, self.new_words.valid, has_old))
        may_end = named(m, "may_end", ~last_left | self.endings.ready)
        may_leave = named(m, "may_leave", ending.valid & may_end & ~lacks_room)
        if self.has_queues:
            from_queue, to_queue = fetched & (source == Place.QUEUE), has_new & (to.sink == Place.QUEUE)
            held = Mux(source == Place.QUEUE, self.states_in.payload, held)
            drive(m, self.states_out, valid=to_queue & may_end, payload=new)
            m.d.comb += [
                self.states_in.ready.eq(from_queue & takes_old),
                lacks_word.eq(from_queue & ~self.states_in.valid),
                lacks_room.eq(to_queue & ~self.states_out.ready),
            ]
        drive(m, self.old_words, valid=has_old & steps, payload=old)
        offer(m, self.endings, ending.ready, **{name: to[name] for name in ending_layout(self.address_bits).members})
        m.d.comb += [
            old.eq(held),
            takes_old.eq(Mux(steps, self.old_words.ready, may_leave & ~to.steps)),
            room.eq(~fetched | has_old & takes_old),
            new.eq(Mux(to.steps, self.new_words.payload, old)),
            self.new_words.ready.eq(may_leave & to.steps),
            leaves.eq(has_new & may_leave),
            self.working.eq(has_old & takes_old),
            self.awaiting_memory.eq(lacks_word | lacks_room),
        ]
        return m

    def _address(self, place: Value, kept: Value, word: Value) -> Value:
        return Mux(place == Place.KEPT, kept, self.kept_words) + word if self.depth > self.kept_words else kept + word

    def _zero_word(self) -> Value:
        lowest = Const(EXPONENT_MIN, signed(EXPONENT_BITS))
        return Cat(Const(0, self.kda.lanes * self.kda.state_bits), lowest.replicate(self.kda.columns))
