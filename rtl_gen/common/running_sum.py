"""An accumulator among the steps of a pipeline."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Value, signed

from ...hw.formats.arithmetic import AccumulatorFormat
from .accumulator import Term, accumulate
from .block import named, place
from .lookahead import LookaheadAccumulator, halves_bits
from .scaling import shift_amount_bits
from .staged_scaling import exponent_distance, shifter
from .stages import Stages


class RunningSum(NamedTuple):
    total: Value
    exponent: Value
    is_zero: Value


def sum_terms(
    stages: Stages, name: str, form: AccumulatorFormat, terms: Sequence[Term], aim: str, first: Value, pending: Value
) -> RunningSum:
    """The sum so far, for the step after `accumulate`.

    The terms' tops come in `lead0`, or in the step `aim` if there is none. Their exponents come in `aim`, and their
    mantissas and `first` in `align`. `pending` says that terms wait for `accumulate`. A loop that has a stage to itself
    looks ahead, for which it shifts each term twice.
    """
    m, add = stages.m, stages.enable("accumulate")
    if not stages.schedule.registers("align", "accumulate"):
        simple = accumulate(m, name, form, terms, add, first)
        return RunningSum(simple.total, simple.exponent, ~simple.total.any())

    lead = stages.largest(f"{name}_lead", [term.top for term in terms], stages.schedule.family("lead"))
    # A term is at most 2^precision and is at least one unit, which bounds its left shift.
    most_left, bits, halves = form.precision + 1, halves_bits(form), []
    amount_bits = shift_amount_bits(form.term_bits, most_left)
    for index, term in enumerate(terms):
        label = f"{name}_amount{index}"
        amount = stages.compute(label, exponent_distance, high=lead, low=term.exponent, bits=amount_bits)
        shifted = {"value": term.mantissa, "amount": stages.finish(label, amount, aim), "most_left": most_left}
        halves.append(stages.compute(f"{name}_halves{index}", shifter, **shifted, bits=bits))
    inputs = {"halves": Cat(halves), "lead": stages.finish(f"{name}_lead", lead, aim), "first": first}
    fast = place(m, name, LookaheadAccumulator(form), **inputs, take=stages.enable("align"), pending=pending, add=add)
    exponent = named(m, f"{name}_exponent", fast.top - form.precision, signed(form.exponent_bits))
    return RunningSum(fast.total, exponent, fast.is_zero)
