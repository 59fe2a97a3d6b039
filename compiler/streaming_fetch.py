"""A streaming chip's fetch program, which also brings the vector thread its instructions, rows and state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..hw.core.isa import Condition, Grows, Op, Source, Space, Target
from ..hw.core.streaming import INSTRUCTIONS_PER_COPY, StreamingMachine
from ..hw.formats.blocks import ceil_div
from ..networks.context import Mode
from ..networks.nano_image import HEADER_WORDS
from .feed_forward import EXPERTS_IN_FLIGHT
from .fetch_program import FIRST_EXPERT, LOGITS, POSITION, SPARE
from .layout import Layout
from .memory_plan import MemoryPlan
from .steps import Product, Step, Vectors
from .tiled_fetch import TiledFetch, TiledImage
from .weight_plan import WeightPlan

SEQUENCE_WORDS = ("first_position", "cache_address", "log_address")
_BASE, _OLD_STATE, _ENTRY, _LOG, _WINDOW, _LEFT, _COUNT = range(
    FIRST_EXPERT + EXPERTS_IN_FLIGHT, FIRST_EXPERT + EXPERTS_IN_FLIGHT + 7
)
# The header's addresses have 32 bits, so in a larger image than this they count from the end of the weights.
_LARGEST_PLAIN_IMAGE = 3 << 30


@dataclass(frozen=True)
class Streams:
    """The steps to serve, and the bytes that the state's first part and each position's entries take."""

    machine: StreamingMachine
    signature: int
    mode: Mode
    steps: Sequence[Step]
    windows: Sequence[range]
    head_bytes: int
    kda_bytes: int
    entry_bytes: int
    log_bytes: int


def run_base(memory: MemoryPlan) -> int:
    return memory.end if memory.end > _LARGEST_PLAIN_IMAGE else 0


class StreamingFetch(TiledFetch):
    """All that a step needs is asked for before anything of a later step, so no queue can hold up what it waits for."""

    header_words = (*HEADER_WORDS, *SEQUENCE_WORDS)
    base = _BASE

    def __init__(
        self, layout: Layout, image: TiledImage, products: Sequence[Product], plan: WeightPlan, streams: Streams
    ) -> None:
        self._streams, self._heads_done, self._row_bytes = streams, 0, layout.parameter_row_bytes
        super().__init__(layout, image, products, plan)

    def _check_header(self, fixed_words: dict[str, int]) -> None:
        self._add("signature", Op.ADD, immediate=self._streams.signature)
        self._add("base of the header's addresses", Op.ADD, d=_BASE, immediate=run_base(self._memory))
        super()._check_header(fixed_words)
        for word in ("logits_address", "logits_row_bytes", "cache_address", "log_address"):
            self._require_aligned(word, self._row_bytes)
        self._add("last position", Op.ADD, "tokens", d=SPARE)
        most = self._layout.network.max_positions
        self._branch("bad header", Condition.NOT_BELOW, "first_position", a=SPARE, immediate=most + 1)

    def _load_constants(self) -> None:
        self._add("first cache entry", Op.MULTIPLY, "first_position", d=SPARE, immediate=self._streams.entry_bytes)
        self._add("first cache entry", Op.ADD, "cache_address", d=_ENTRY, a=SPARE, b=_BASE)
        self._add("first log entry", Op.ADD, "log_address", d=_LOG, a=_BASE)
        self._add("state", Op.ADD, d=_OLD_STATE, immediate=self._memory["state"].address)

    def _look_up(self) -> None:
        """The row is copied for the step that takes it, as any other is."""

    def _positions(self) -> None:
        if self._streams.mode != "replay":
            super()._positions()
            return
        self._label("position")
        self._position()
        self._add("next position", Op.ADD, d=POSITION, a=POSITION, immediate=1)
        self._branch("position", Condition.UNEQUAL, "tokens", b=POSITION)

    def _position(self) -> None:
        streams, done = self._streams, 0
        for window in streams.windows:
            self._serve(range(done, window.start))
            self._each_window(window)
            done = window.stop
        self._serve(range(done, len(streams.steps)))
        self._add("state", Op.ADD, d=_OLD_STATE, immediate=self._new_state)
        self._add("next cache entry", Op.ADD, d=_ENTRY, a=_ENTRY, immediate=streams.entry_bytes)
        self._add("next log entry", Op.ADD, d=_LOG, a=_LOG, immediate=streams.log_bytes)
        self._add("the position's writes", Op.WAIT, notifies=True)

    @property
    def _new_state(self) -> int:
        return self._memory["draft state" if self._streams.mode == "draft" else "state"].address

    def _each_window(self, steps: range) -> None:
        size, name = self._streams.machine.positions, self._streams.steps[steps.start].part
        self._add("the newest cache entry", Op.WAIT, notifies=True)
        self._add("positions left", Op.ADD, "first_position", d=_LEFT, a=POSITION, immediate=1)
        self._add("first window", Op.ADD, "cache_address", d=_WINDOW, a=_BASE)
        self._label(f"{name} window")
        self._add("window", Op.ADD, d=_COUNT, a=_LEFT)
        self._branch(f"{name} window's size", Condition.BELOW, a=_LEFT, immediate=size)
        self._add("window", Op.ADD, d=_COUNT, immediate=size)
        self._label(f"{name} window's size")
        self._add("window", Op.WINDOW, b=_COUNT)
        self._serve(steps)
        self._branch(f"{name} attended", a=_LEFT, b=_COUNT)
        less = -size % (1 << self._layout.params.port_address_bits)
        self._add("positions left", Op.ADD, d=_LEFT, a=_LEFT, immediate=less)
        self._add("next window", Op.ADD, d=_WINDOW, a=_WINDOW, immediate=size * self._streams.entry_bytes)
        self._branch(f"{name} window")
        self._label(f"{name} attended")

    def _serve(self, steps: range) -> None:
        size = self._streams.machine.word_bytes(Space.VECTOR_CODE)
        for index in steps:
            if (index - steps.start) % INSTRUCTIONS_PER_COPY == 0:
                count, source = min(INSTRUCTIONS_PER_COPY, steps.stop - index), self._memory["vector program"].address
                fields = {"immediate": source + index * size, "width": count * size, "runs": 1}
                self._add(f"steps from {index}", Op.COPY, "", space=Space.VECTOR_CODE, **fields)
            self._serve_step(self._streams.steps[index])

    def _serve_step(self, step: Step) -> None:
        i = step.instruction
        rows = ceil_div(i.length, self._layout.params.vector_lanes)
        if i.target == Target.LOGITS:
            self._add("logits", Op.EMIT, a=LOGITS, width=rows)
        elif i.target == Target.MEMORY:
            assert step.result
            self._add(step.name, Op.EMIT, width=rows * i.repeats, **self._place(step.result, is_written=True))
        for operand in step.operands.values():
            if isinstance(operand, Vectors) and operand.source == Source.PARAMETER:
                runs = {"runs": i.repeats, "stride": operand.stride * self._row_bytes}
                if i.grows == Grows.REPEATS:
                    runs = {"d": _COUNT, "stride": self._streams.entry_bytes}
                fields = {"width": rows * self._row_bytes, **runs, **self._place(operand, is_written=False)}
                self._add(step.name, Op.COPY, space=Space.PARAMETERS, **fields)
            elif isinstance(operand, Vectors) and operand.source == Source.KDA:
                self._pass_state(step.name, i.repeats)
        if step.product:
            self._multiply(step.product)

    def _pass_state(self, note: str, heads: int) -> None:
        streams = self._streams
        offset, size = self._heads_done * streams.head_bytes, heads * streams.head_bytes
        words = size // streams.machine.word_bytes(Space.STATE)
        self._add(note, Op.EMIT, space=Space.STATE, immediate=self._new_state + offset, width=words)
        self._add(note, Op.COPY, space=Space.STATE, a=_OLD_STATE, immediate=offset, width=size, runs=1)
        self._heads_done += heads

    def _place(self, rows: Vectors, *, is_written: bool) -> dict[str, Any]:
        assert rows.buffer
        offset = (rows.buffer.address + rows.offset) * self._row_bytes
        if rows.buffer is self._row:
            return self._find_row()
        match rows.buffer.memory:
            case "history" if is_written:
                return {"immediate": self._new_state + self._streams.kda_bytes + offset}
            case "history":
                return {"a": _OLD_STATE, "immediate": self._streams.kda_bytes + offset}
            case "past":
                return {"a": _ENTRY if is_written else _WINDOW, "immediate": offset}
            case "log":
                return {"a": _LOG, "immediate": offset}
            case _:
                return {"immediate": self._memory["small tensors"].address + offset}
