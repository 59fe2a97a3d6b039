"""Moving and masking the equal parts, or lanes, of a wide value."""

from amaranth import Cat, Const, Module, Mux, Value

from ...common.block import named, split


def below(count: Value, lanes: int) -> Value:
    """Marks the first `count` lanes."""
    return ~(Const((1 << lanes) - 1, lanes) << count[: lanes.bit_length()])[:lanes] | (
        count[lanes.bit_length() :].any().replicate(lanes)
    )


def only(index: Value, lanes: int, each: int = 1) -> Value:
    """Marks one of `lanes` lanes, with `each` bits for a lane."""
    return Cat((index == at).replicate(each) for at in range(lanes))


def masked(value: Value, marks: Value) -> Value:
    """Zero in the lanes that are not marked."""
    parts = split(value, len(value) // len(marks))
    return Cat(Mux(marks[at], part, 0) for at, part in enumerate(parts))


def bytes_from(m: Module, name: str, value: Value, first: Value, count: int) -> Value:
    """`count` bytes from byte `first` on. The longest moves come first, since each leaves fewer bytes to move."""
    for bit in reversed(range(len(first))):
        bits = min(len(value), 8 * (count + (1 << bit) - 1))
        value = named(m, f"{name}{bit}", Mux(first[bit], value[8 << bit :][:bits], value[:bits]))
    return value[: 8 * count]


def rotated(m: Module, name: str, value: Value, distance: Value, lane_bits: int) -> Value:
    """Lane `distance` comes first, or with negative `lane_bits` the first goes there."""
    for bit in range(len(distance)):
        value = named(m, f"{name}{bit}", Mux(distance[bit], value.rotate_right(lane_bits << bit), value))
    return value
