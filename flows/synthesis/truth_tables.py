"""What a library cell computes, from its Liberty expressions."""

import re
from itertools import product

from .liberty import Cell

BUFFER, FULL_ADDER = {0b10}, {0b10010110, 0b11101000}


def truth_tables(cell: Cell) -> set[int | None]:
    """Of a combinational cell with one or three inputs. Any other has none."""
    small = len(cell.input_load_ff) in (1, 3) and len(cell.outputs) <= 2 and not cell.clock_pin
    return {truth_table(cell, pin) for pin in cell.outputs} if small else set()


def truth_table(cell: Cell, output: str) -> int | None:
    """An output's value for each state of the inputs, a bit each, or None if it depends on more than them."""
    states = list(product((0, 1), repeat=len(cell.input_load_ff)))
    inputs = {
        pin: sum(state[at] << row for row, state in enumerate(states)) for at, pin in enumerate(cell.input_load_ff)
    }
    tokens = re.findall(r"\w+|\S", cell.functions.get(output, ""))[:200][::-1]

    def either() -> int:
        value = both()
        while tokens and tokens[-1] in "|+":
            tokens.pop()
            value |= both()
        return value

    def both() -> int:
        value = unlike()
        while tokens and tokens[-1] not in "|+)":
            if tokens[-1] in "&*":
                tokens.pop()
            value &= unlike()
        return value

    def unlike() -> int:
        value = single()
        while tokens and tokens[-1] == "^":
            tokens.pop()
            value ^= single()
        return value

    def single() -> int:
        token = tokens.pop()
        value = ~single() if token == "!" else either() if token == "(" else inputs[token]
        if token == "(":
            tokens.pop()
        while tokens and tokens[-1] == "'":
            tokens.pop()
            value = ~value
        return value

    try:
        return either() % (1 << len(states))
    except (KeyError, IndexError):
        return None
