"""Moving and masking the equal parts, or lanes, of a wide value."""

from amaranth import Cat, Const, Mux, Value

from ...common.block import split


def below(count: Value, lanes: int) -> Value:
    """Marks the first `count` lanes."""
    return (~(Const((1 << lanes) - 1, lanes) << count[: lanes.bit_length()]))[:lanes] | Mux(
        count[lanes.bit_length() :].any(), (1 << lanes) - 1, 0
    )


def masked(value: Value, marks: Value) -> Value:
    """Zero in the lanes that are not marked."""
    return Cat(Mux(mark, lane, 0) for mark, lane in zip(marks, split(value, len(value) // len(marks)), strict=True))
