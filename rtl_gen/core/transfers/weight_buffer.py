"""The memory that holds weights: a ring, and after it the words that are kept."""

from collections.abc import Callable
from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.sizes import WIDEST_MACRO, weight_banks
from ....hw.core.weight_words import STRIP_COLUMNS
from ....hw.formats.blocks import ceil_div, ceil_log2, round_up
from ....hw.formats.weights import CODE_BITS
from ....hw.units.mac import MacParams
from ...common.apart import apart
from ...common.block import Block, named, place, register, resized, select, split
from ...common.sram import SinglePortSram, Sram
from ..ports import WeightPort, weight_read


class FillPort(wiring.PureInterface):
    """How a loader finds and reserves the buffer's words.

    - `room` is the ring's free words, of which `claim` reserves some.
    - `address` is that of the word `offset` after the next to be filled, which is in the ring unless it is `kept`.
      `advance` moves on by that many words.
    - `arrived` is how many more of the ring's words can be read from the next cycle on.
    - `waits` says that a write found its single-port macro being read. Both writes must then be offered again.
    """

    room: Signal
    claim: Signal
    address: Signal
    offset: Signal
    kept: Signal
    advance: Signal
    arrived: Signal
    waits: Signal


@dataclass(frozen=True)
class BufferShape:
    """A word's scales and zero points are held in bundles, one for each segment and strip of columns, in that order."""

    mac: MacParams
    ring_words: int
    kept_words: int
    ports: int

    @property
    def bits(self) -> int:
        """The width of an address, or of a number of words."""
        return max(1, self.ring_words + self.kept_words).bit_length()

    @property
    def banks(self) -> int:
        return weight_banks(self.ring_words, self.kept_words, self.ports)

    @property
    def code_bytes(self) -> int:
        return self.mac.rows * self.mac.cols * CODE_BITS // 8

    @property
    def strip_columns(self) -> int:
        return min(self.mac.cols, STRIP_COLUMNS)

    @property
    def strips(self) -> int:
        return self.mac.cols // self.strip_columns

    @property
    def bundles(self) -> int:
        return len(self.mac.segments) * self.strips

    @property
    def bundle_bits(self) -> int:
        """The scales of a strip, and then any zero points."""
        return self.strip_columns * (self.mac.scale_bits + CODE_BITS * self.mac.has_int4)

    def is_kept(self, flag: Value) -> Value:
        return flag if self.ring_words and self.kept_words else Const(not self.ring_words)

    def fill_ports(self, lane_bytes: int) -> dict[str, wiring.Member]:
        """A loader's side: a `FillPort`, and writes whose strobes mark lanes of `codes` and bundles of `scales`."""
        fill = dict.fromkeys(("claim", "offset", "advance", "arrived"), Out(self.bits))
        fill |= {"kept": Out(1), "room": In(self.bits), "address": In(self.bits), "waits": In(1)}

        def write(lanes: int, bits: int) -> wiring.Member:
            return Out(data.StructLayout({"valid": 1, "address": self.bits, "strobes": lanes, "data": lanes * bits}))

        writes = {
            "codes": write(self.code_bytes // lane_bytes, 8 * lane_bytes),
            "scales": write(self.bundles, self.bundle_bits),
        }
        return {"fill": Out(wiring.Signature(fill)), **writes}


def _released(_: Module, words: Value, leaving: Value) -> Value:
    """The words that stay. A release comes late in its cycle."""
    return words - leaving


class WeightBuffer(Block):
    """Gives a word a cycle after it is read. Reset empties the ring and the kept words.

    Codes are written in lanes of `lane_bytes`, and scales whole unless it `splits_scales`. With one port, the words
    lie in its `banks` in turn, and a write waits while its bank is read.
    """

    fill: FillPort
    codes: data.View
    scales: data.View
    weights: WeightPort

    def __init__(self, shape: BufferShape, count_bits: int, *, lane_bytes: int, splits_scales: bool) -> None:
        self.shape, self.lane_bytes, self.splits_scales = shape, lane_bytes, splits_scales
        ports = {name: member.flip() for name, member in shape.fill_ports(lane_bytes).items()}
        ports |= {"weights": In(weight_read(count_bits, shape.mac))}
        super().__init__("weight_buffer", (shape, count_bits, lane_bytes, splits_scales), ports)

    def build(self) -> Module:
        m, shape, fill, weights = Module(), self.shape, self.fill, self.weights
        fills_kept, reads_kept = shape.is_kept(fill.kept), shape.is_kept(weights.kept)
        next_kept = self._count(m, "next_kept", shape.bits, lambda old: old + Mux(fills_kept, fill.advance, 0))
        address, fill_address, is_ready = (
            weights.address + shape.ring_words,
            next_kept + fill.offset + shape.ring_words,
            1,
        )
        if ring := shape.ring_words:
            bits = ring.bit_length()
            release, advance = weights.release, Mux(fills_kept, 0, fill.advance[:bits])
            oldest = self._count(m, "oldest", bits, lambda old: Mux(release, self._around(old, Const(1)), old))
            newest = self._count(m, "next_in_ring", bits, lambda old: self._around(old, advance))
            filled = Signal(bits)
            grown = (filled + fill.arrived)[:bits]
            m.d.sync += filled.eq(apart(m, "still_filled", _released, filled.shape(), words=grown, leaving=release))
            room = self._count(m, "room", bits, lambda old: old - fill.claim + release, first=ring)
            address = Mux(reads_kept, address, self._around(oldest, weights.address[:bits]))
            fill_address = Mux(fills_kept, fill_address, self._around(newest, fill.offset[:bits]))
            is_ready = reads_kept | (weights.address < filled)
            m.d.comb += fill.room.eq(room)
        m.d.comb += [weights.ready.eq(is_ready), fill.address.eq(fill_address)]

        read: dict[str, Value] = {
            "re": named(m, "reads", weights.valid & weights.ready),
            "raddr": named(m, "address", address, range(1 << shape.bits)),
        }
        strobes = self.codes.strobes if self.lane_bytes < shape.code_bytes else None
        m.d.comb += weights.data.codes.eq(self._memory(m, "codes", self.codes, self.codes.data, strobes, read))
        self._hold_scales(m, read)
        if shape.ports == 1:
            clashes = (
                each.valid & (self._bank(each.address) == self._bank(read["raddr"]))
                for each in (self.codes, self.scales)
            )
            m.d.comb += fill.waits.eq(read["re"] & Cat(clashes).any())
        return m

    def _count(self, m: Module, name: str, bits: int, change: Callable[[Signal], Value], first: int = 0) -> Signal:
        count = Signal(bits, name=name, init=first)
        m.d.sync += count.eq(change(count))
        return count

    def _around(self, place: Value, distance: Value) -> Value:
        ring, total = self.shape.ring_words, place + distance
        if not ring & (ring - 1):
            return total & (ring - 1)
        return Mux(total >= ring, total - ring, total)[: len(place)]

    def _bank(self, address: Value) -> Value:
        return address[: ceil_log2(self.shape.banks)]

    def _memory(
        self, m: Module, name: str, write: data.View, word: Value, strobes: Value | None, read: dict[str, Value]
    ) -> Value:
        shape, order = self.shape, len(self._bank(write.address))
        depth, banks = ceil_div(shape.ring_words + shape.kept_words, shape.banks), []
        for bank in range(shape.banks):
            is_written = self._bank(write.address) == bank if order else Const(1)
            # Synthesis buffers no net between modules, so each bank's strobes get gates of their own.
            lanes = [] if strobes is None else [each & is_written for each in strobes]
            octets = Cat(each.replicate(len(word) // 8 // len(lanes)) for each in lanes)
            if shape.ports == 1:
                reads = named(m, f"reads_{name}{bank}", read["re"] & (self._bank(read["raddr"]) == bank))
                writes = write.valid & is_written & ~reads
                controls = {"re": reads, "we": writes, "addr": Mux(reads, read["raddr"], write.address)[order:]}
            else:
                controls = {"we": write.valid, "waddr": write.address, **read}
            parts = []
            for at, part in enumerate(split(word, WIDEST_MACRO)):
                sram = (SinglePortSram if shape.ports == 1 else Sram)(depth, len(part), strobes=strobes is not None)
                marks = {} if strobes is None else {"wstrb": octets[at * WIDEST_MACRO // 8 :]}
                label = f"{name}{at}" + f"_bank{bank}" * (order > 0)
                parts.append(place(m, label, sram, wdata=part, **marks, **controls).rdata)
            banks.append(parts)
        if not order:
            return Cat(banks[0])
        chosen = register(m, f"{name}_bank", self._bank(read["raddr"]), read["re"])
        return Cat(
            named(m, f"read_{name}{at}", select(each, chosen)) for at, each in enumerate(zip(*banks, strict=True))
        )

    def _hold_scales(self, m: Module, read: dict[str, Value]) -> None:
        shape, mac, write = self.shape, self.shape.mac, self.scales
        held_bits = round_up(shape.bundle_bits, 8) if self.splits_scales else shape.bundle_bits
        word = Cat(resized(bundle, held_bits) for bundle in split(write.data, shape.bundle_bits))
        strobes = write.strobes if self.splits_scales else None
        held = self._memory(m, "scales", write, word, strobes, read)
        bundles = [named(m, f"bundle{at}", bundle) for at, bundle in enumerate(split(held, held_bits))]

        def by_column(first: int, bits: int) -> Value:
            return Cat(
                bundles[segment * shape.strips + strip][first + column * bits :][:bits]
                for strip in range(shape.strips)
                for column in range(shape.strip_columns)
                for segment in range(len(mac.segments))
            )

        m.d.comb += self.weights.data.scales.eq(by_column(0, mac.scale_bits))
        if mac.has_int4:
            m.d.comb += self.weights.data.zeros.eq(by_column(shape.strip_columns * mac.scale_bits, CODE_BITS))
