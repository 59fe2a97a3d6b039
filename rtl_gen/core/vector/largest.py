"""The largest element of a beat, and the maximum of a vector."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ....hw.formats.floats import FIXED_BITS, FloatFormat
from ...common.block import named, split
from ...common.stages import StagedBlock
from ..numbers import EXPONENT, parts
from .params import VectorParams


class Largest(StagedBlock):
    """Finds the `largest` of a beat's `live` words, which are integers unless it `ranks_elements`.

    Of elements, `maximum` is the highest since the beat that `opens` a search. A tie goes to the lower `lane`. A beat
    per cycle, whose inputs come in the step `start` and whose results in `write`.
    """

    ranks_elements: Signal
    opens: Signal
    words: Signal
    live: Signal
    largest: Signal
    lane: Signal
    maximum: Signal

    def __init__(self, params: VectorParams) -> None:
        self.form, lanes = params.floats, params.lanes
        ports = {"ranks_elements": In(1), "opens": In(1), "words": In(lanes * FIXED_BITS), "live": In(lanes)}
        ports |= {"largest": Out(signed(FIXED_BITS)), "lane": Out(params.lane_bits), "maximum": Out(self.form.width)}
        super().__init__("vector_largest", (self.form, lanes), params.schedules.largest, ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        stages = self.stages(m)
        stages.make(ranks_elements=self.ranks_elements, opens=self.opens, words=self.words, live=self.live)
        stages.enter("key")
        words, ranks = split(stages["words"], FIXED_BITS, is_signed=True), stages["ranks_elements"]
        for at, word in enumerate(words):
            stages[f"key0_{at}"] = stages.compute(f"key{at}", _rank_key, word=word, ranks_elements=ranks, form=form)

        # Live lanes come first, so a dead one never wins.
        heats = self.schedule.family("heat")[: len(self.lane)]
        for order, step in enumerate(heats):
            stages.enter(step)
            for at in range(len(words) >> order + 1):
                a, b = (stages[f"key{order}_{2 * at + side}"] for side in range(2))
                is_live = stages["live"][2 * at + 1 << order]
                winner = stages.compute(f"winner{order}_{at}", _larger_key, a=a, b=b, is_live=is_live)
                lanes = (stages[f"lane{order}_{2 * at + side}"] for side in (1, 0))
                stages[f"key{order + 1}_{at}"] = winner[:-1].as_signed()
                stages[f"lane{order + 1}_{at}"] = Cat(Mux(winner[-1], *lanes), winner[-1]) if order else winner[-1]

        key, so_far = f"key{len(heats)}_0", Signal(signed(form.width), reset_less=True)
        stages.enter("best")
        stages["best"] = stages.compute("best", _best_key, rank_key=stages[key], so_far=so_far, opens=stages["opens"])
        with m.If(stages["ranks_elements"]):
            m.d.sync += so_far.eq(stages["best"])
        stages.enter("write")
        m.d.comb += [
            self.largest.eq(stages[key]),
            self.lane.eq(stages[f"lane{len(heats)}_0"] if heats else 0),
            self.maximum.eq(_from_order_key(form, stages["best"])),
        ]
        return m


def _rank_key(_: Module, word: Value, ranks_elements: Value, form: FloatFormat) -> Value:
    """An integer that rises with a word's value. An element must be normalized."""
    mantissa, exponent = parts(form, word)
    key = Cat(mantissa[:-1], exponent.as_unsigned() ^ _exponent_flips(mantissa[-1]), mantissa[-1])
    return Mux(ranks_elements, key.as_signed(), word)


def _larger_key(m: Module, a: Value, b: Value, is_live: Value) -> Value:
    """The larger of two keys, with a bit above it that says whether it is the second."""
    is_later = named(m, "is_later", is_live & (b > a))
    return Cat(Mux(is_later, b, a), is_later)


def _best_key(_: Module, rank_key: Value, so_far: Value, opens: Value) -> Value:
    """The larger of a beat's key and that of the beats before it."""
    own = rank_key[: len(so_far)].as_signed()
    return Mux(opens | (own > so_far), own, so_far)


def _exponent_flips(sign: Value) -> Value:
    """Makes an exponent unsigned, and reverses its order for a negative number."""
    return sign.replicate(EXPONENT.width) ^ Const(1 << EXPONENT.width - 1, EXPONENT.width)


def _from_order_key(form: FloatFormat, key: Value) -> Value:
    return Cat(key[: form.bits - 1], key[-1], key[form.bits - 1 : form.width - 1] ^ _exponent_flips(key[-1]))
