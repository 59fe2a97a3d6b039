"""Finds the generator's full adders among single-bit gates.

Yosys's `extract_fa` finds them too, but picks their polarity at will, and the inverters that it adds cost a
MAC array a tenth of its area.
"""

from typing import Any


def place_full_adders(module: dict[str, Any], cell: str) -> None:
    """In a Yosys JSON module, replaces each `half = a ^ b; half ^ c; a & b | half & c` with one cell."""
    cells = module["cells"]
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
                pins = {"A": [a], "B": [b], "CI": [c], "S": [total], "CO": [carry]}
                cells[carry_name] = {"type": cell, "connections": pins}
                break
