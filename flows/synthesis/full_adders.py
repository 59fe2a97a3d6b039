"""Finds the generator's full adders among single-bit gates.

Yosys's `extract_fa` finds them too, but picks their polarity at will, and the inverters that it adds cost a
MAC array a tenth of its area.
"""

from itertools import count
from typing import Any

from .liberty.cells import Cell
from .liberty.functions import truth_table

_SUM, _CARRY, _ALL_STATES = 0b10010110, 0b11101000, 0xFF


def adder_outputs(cell: Cell) -> list[tuple[str, bool]]:
    """A full adder's sum and carry pins, and whether each is inverted. Any other cell has none."""
    if len(cell.inputs) != 3 or len(cell.outputs) != 2:
        return []
    tables = {pin: truth_table(function, cell.inputs) for pin, function in cell.functions.items()}
    found = [
        (pin, table != wanted)
        for wanted in (_SUM, _CARRY)
        for pin, table in tables.items()
        if table in (wanted, wanted ^ _ALL_STATES)
    ]
    return found if len(found) == 2 and tables[found[1][0]] in (_CARRY, _CARRY ^ _ALL_STATES) else []


def place_full_adders(module: dict[str, Any], adder: Cell) -> None:
    """In a Yosys JSON module, replaces each `half = a ^ b; half ^ c; a & b | half & c` with one cell."""
    cells, outputs = module["cells"], adder_outputs(adder)
    used = (bit for net in module["netnames"].values() for bit in net["bits"] if isinstance(bit, int))
    fresh = count(max(used, default=1) + 1)
    gates = {
        gate["connections"]["Y"][0]: (
            gate["type"],
            frozenset(gate["connections"]["A"] + gate["connections"]["B"]),
            name,
        )
        for name, gate in cells.items()
        if gate["type"] in ("$_AND_", "$_OR_", "$_XOR_")
    }
    xors = {inputs: net for net, (kind, inputs, _) in gates.items() if kind == "$_XOR_" and len(inputs) == 2}

    for carry, (kind, terms, carry_name) in gates.items():
        products = [gates[term][1] for term in terms if term in gates and gates[term][0] == "$_AND_"]
        if kind != "$_OR_" or len(products) != 2:
            continue
        for generated, propagated in (products, products[::-1]):
            half = xors.get(generated)
            if half in propagated and propagated in xors:
                total = xors.pop(propagated)
                a, b, c = *sorted(generated), *(propagated - {half})
                del cells[gates[total][2]]
                pins = {pin: [net] for pin, net in zip(adder.inputs, (a, b, c), strict=True)}
                for (pin, is_inverted), net in zip(outputs, (total, carry), strict=True):
                    pins[pin] = [next(fresh) if is_inverted else net]
                    if is_inverted:
                        cells[f"$invert{net}"] = {"type": "$_NOT_", "connections": {"A": pins[pin], "Y": [net]}}
                cells[carry_name] = {"type": adder.name, "connections": pins}
                break
