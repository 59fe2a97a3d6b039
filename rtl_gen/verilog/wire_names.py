"""What to call a module's wires and constants."""

import re
from collections import defaultdict
from collections.abc import Iterator

from .dataflow import Bit, Dataflow, Word

_ROLES = {
    **{"$and": "and", "$or": "or", "$xor": "xor", "$not": "not", "$mux": "choice"},
    **{"$add": "sum", "$sub": "difference", "$neg": "negated", "$mul": "product"},
    **{"$shl": "shifted", "$shr": "shifted", "$sshr": "shifted"},
    **{"$eq": "equal", "$ne": "unequal", "$lt": "below", "$le": "at_most", "$gt": "above", "$ge": "at_least"},
    **{"$reduce_or": "any", "$reduce_bool": "any", "$reduce_and": "all", "$reduce_xor": "parity"},
}


def _names(flow: Dataflow) -> Iterator[tuple[str, str, Word]]:
    """Each of the generator's names, as it is and as Verilog. An input of one child alone starts with the child's."""
    takers = defaultdict(list)
    for child in flow.children:
        for pin in child.inputs.items():
            takers[pin].append(child.name)
    for raw_name, word in flow.names.items():
        name = re.sub(r"\$\d+|__payload(?=\.)", "", raw_name).replace(".", "_").replace("__", "_")
        owners = takers.get((name, word), ())
        yield raw_name, f"{owners[0]}_{name}" if len(owners) == 1 else name, word


def given_names(flow: Dataflow, wires: dict[Bit, Word]) -> dict[Bit, str]:
    """For each wire, the generator's name whose bits are closest to being the same."""
    matches = []
    for raw_name, name, word in _names(flow):
        wire = wires.get(word[0], ()) if word and name not in flow.outputs else ()
        shared = min(len(word), len(wire))
        if wire and wire[:shared] == word[:shared] and 2 * shared >= len(wire):
            closeness = -abs(len(word) - len(wire)), "." not in raw_name, name == raw_name
            matches.append((*closeness, len(name), name, word[0]))
    return {wire: name for *_, name, wire in sorted(matches)}


def names_by_use(flow: Dataflow, given: dict[Bit, str]) -> dict[Bit, str]:
    """For the other wires, the name of what they lead to, and what they are of it."""
    uses: dict[Bit, str] = {}
    for child in flow.children:
        for port, word in child.inputs.items():
            uses |= dict.fromkeys(word, f"{child.name}_{port}")
    for name, word in flow.outputs.items():
        uses |= dict.fromkeys(word, name)
    for register in flow.registers:
        uses |= dict.fromkeys(register.next_value, f"next_{given.get(register.value[0], 'state')}")

    def use_of(word: Word) -> str:
        return next((uses[bit] for bit in word if bit in uses), "loop")

    # A name for some bits of a wire says more than where they lead. The narrowest is the most exact.
    parts = sorted(_names(flow), key=lambda each: (len(each[2]), len(each[1]), each[1]), reverse=True)
    in_part: dict[Bit, str] = {}
    for _, name, word in parts:
        in_part |= dict.fromkeys(word, name)
    names = {}
    for operation in reversed(flow.operations):
        own = next((in_part[bit] for bit in operation.result if bit in in_part), None)
        use = given.get(operation.result[0]) or own or use_of(operation.result)
        names[operation.result[0]] = f"{use}_{_ROLES[operation.kind]}"
        for word in operation.operands:
            uses |= dict.fromkeys(word, use)
    return names | {register.value[0]: f"{use_of(register.value)}_held" for register in flow.registers} | given


def fields_of(
    flow: Dataflow, wires: dict[Bit, Word], places: dict[Bit, tuple[Bit, int]]
) -> dict[Bit, list[tuple[int, int, str]]]:
    """For each wire that holds a record, the width, start and name of each field, narrowest first."""
    fields = defaultdict(list)
    for raw_name, name, word in _names(flow):
        if "." in raw_name and word and word[0] in places:
            wire, start = places[word[0]]
            if wires[wire][start : start + len(word)] == word and len(word) < len(wires[wire]):
                fields[wire].append((len(word), start, name))
    return {wire: sorted(each, key=lambda field: (field[0], len(field[2]), field)) for wire, each in fields.items()}
