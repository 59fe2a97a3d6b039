"""The fetch thread's program: the header, the loop over positions, and the status."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from ..hw.core.chip import DONE_RESPONSE, STATUS_BAD_HEADER, STATUS_BAD_TOKEN, STATUS_DONE
from ..hw.core.isa import Condition, FetchInstruction, Keeping, Op, Space
from ..hw.core.machine import TABLE_ENTRY_BYTES
from ..networks.nano_image import ALIGNMENT, HEADER_BYTES, HEADER_WORDS
from .layout import Layout
from .steps import Buffer, Choice, Product
from .weight_plan import WeightPlan, columns_of, family_of

POSITION, TOKEN, LOGITS, ARGMAX, SPARE, FIRST_EXPERT = range(1, 7)

# The table holds the header, then the ids that came in one beat, then any arrays' addresses.
_IDS, _IDS_PER_BEAT = 36, ALIGNMENT // TABLE_ENTRY_BYTES


class FetchProgram(ABC):
    """`notes` says what each instruction is for. A header must have the `fixed_words`."""

    # The register field that moves a matrix's source on to another expert's.
    expert_field: ClassVar[str]
    header_words: ClassVar[tuple[str, ...]] = HEADER_WORDS
    # The register that the header's addresses count from.
    base: ClassVar[int] = 0

    def __init__(
        self,
        layout: Layout,
        products: Sequence[Product],
        plan: WeightPlan,
        fixed_words: dict[str, int],
        arrays: Sequence[str],
    ) -> None:
        self._layout, self._plan, self._products = layout, plan, products
        self.table = {name: index for index, name in enumerate(self.header_words)} | {"ids": _IDS}
        self.table |= {name: index for index, name in enumerate(arrays, start=_IDS + _IDS_PER_BEAT)}
        self.table_entries = _IDS + _IDS_PER_BEAT + len(arrays)
        self.notes: list[str] = []
        self.instructions: list[FetchInstruction] = []
        self._labels: dict[str, int] = {}
        self._jumps: dict[int, str] = {}
        self._received: set[Choice] = set()
        self._used: set[Buffer] = set()

        self._check_header(fixed_words)
        self._load_constants()
        self._positions()
        self._end_run()
        for index, label in self._jumps.items():
            self.instructions[index] = replace(self.instructions[index], place=self._labels[label])

    @abstractmethod
    def _load_constants(self) -> None: ...

    @abstractmethod
    def _look_up(self) -> None:
        """Copies the row of the token in `TOKEN`, and notifies."""

    @abstractmethod
    def _source(self, product: Product) -> dict[str, Any]:
        """The fields that say where a matrix lies in memory; an expert's are those of the first."""

    @abstractmethod
    def _experts_apart(self, product: Product) -> int: ...

    def _positions(self) -> None:
        self._next_token()
        self._label("look up")
        self._look_up()
        self._position()
        self._end_position()

    def _position(self) -> None:
        self._add("logits", Op.EMIT, a=LOGITS)
        for product in self._products:
            self._multiply(product)

    def _add(self, note: str, op: Op, table: str = "", **fields: Any) -> None:
        entry = self.table[table] if table else 0
        self.instructions.append(FetchInstruction(op=op, reads_table=bool(table), entry=entry, **fields))
        self.notes.append(note)

    def _label(self, label: str) -> None:
        self._labels[label] = len(self.instructions)

    def _branch(self, label: str, condition: Condition = Condition.EQUAL, table: str = "", **fields: int) -> None:
        self._jumps[len(self.instructions)] = label
        self._add(
            f"{table.replace('_', ' ')}: {label}" if table else label, Op.BRANCH, table, condition=condition, **fields
        )

    def _require_aligned(self, word: str, size: int, otherwise: str = "bad header") -> None:
        self._add(word.replace("_", " "), Op.MASK, word, d=SPARE, immediate=size - 1)
        self._branch(otherwise, Condition.UNEQUAL, a=SPARE)

    def _require_region(self, region: str) -> None:
        self._require_aligned(f"{region}_address", ALIGNMENT)
        self._branch("bad header", Condition.BELOW, f"{region}_address", immediate=HEADER_BYTES)

    def _check_header(self, fixed_words: dict[str, int]) -> None:
        network = self._layout.network
        self._add("header", Op.COPY, width=len(self.header_words) * TABLE_ENTRY_BYTES, runs=1)
        self._add("header", Op.WAIT)
        # With both of these wrong, memory holds no image, and no address in it can be trusted with a status.
        self._branch("an image", table="magic", immediate=fixed_words["magic"])
        self._branch("no image", Condition.UNEQUAL, "version", immediate=fixed_words["version"])
        self._label("an image")
        self._require_aligned("status_address", 4, "no image")
        for word, value in fixed_words.items():
            self._branch("bad header", Condition.UNEQUAL, word, immediate=value)
        self._add("tokens", Op.ADD, "tokens", d=SPARE)
        self._branch("bad header", Condition.UNEQUAL, "tokens_again", b=SPARE)
        self._branch("bad header", a=SPARE)
        self._branch("bad header", Condition.NOT_BELOW, a=SPARE, immediate=network.max_positions + 1)
        self._branch("bad header", Condition.BELOW, "logits_row_bytes", immediate=4 * network.vocabulary)
        self._require_aligned("logits_row_bytes", 4 * math.gcd(network.vocabulary, 4))
        for region in ("token", "logits", "argmax"):
            self._require_region(region)
        self._add("logits", Op.ADD, "logits_address", d=LOGITS, a=self.base)
        self._add("argmaxes", Op.ADD, "argmax_address", d=ARGMAX, a=self.base)

    def _copy(self, note: str, buffer: Buffer, offset: int = 0, **fields: Any) -> None:
        place = buffer.address * self._layout.parameter_row_bytes + offset
        fields.setdefault("runs", 1)
        self._add(note, Op.COPY, space=Space.PARAMETERS, place=place, **fields)

    def _next_token(self) -> None:
        """A read brings four ids. None is used before the position ahead of it has its argmax."""
        self._label("read ids")
        self._add("ids", Op.MULTIPLY, d=TOKEN, a=POSITION, immediate=TABLE_ENTRY_BYTES)
        sizes = {"place": _IDS * TABLE_ENTRY_BYTES, "width": ALIGNMENT, "runs": 1}
        self._add("ids", Op.COPY, "token_address", a=TOKEN, b=self.base, **sizes)
        self._add("the first id", Op.ADD, d=SPARE)
        self._add("ids", Op.WAIT)
        self._label("take an id")
        self._add("token", Op.ADD, "ids", d=TOKEN, index=SPARE)
        self._branch("bad token", Condition.NOT_BELOW, a=TOKEN, immediate=self._layout.network.vocabulary)

    def _multiply(self, product: Product) -> None:
        """A kept expert is preloaded ahead of its router, whose arrival then vouches for it."""
        if product.matrix.endswith(".router") and (family := f"{family_of(product)}.e{{}}") in self._plan.expert_words:
            self._preload([each for each in self._products if each.choice and family_of(each) == family])
        kept, fields = columns_of(product) in self._plan.places, {}
        if choice := product.choice:
            register = FIRST_EXPERT + choice.slot
            if choice not in self._received:
                apart = self._plan.expert_words[family_of(product)] if kept else self._experts_apart(product)
                self._add(choice.pick.name, Op.RECEIVE, d=register, immediate=apart)
                self._received.add(choice)
            fields = {"keeping": Keeping.KEPT, "b": register} if kept else {self.expert_field: register}
        elif kept:
            fields = {"keeping": Keeping.ONCE, "d": POSITION}
        self._matrix(product, notifies=product.activations not in self._used, **fields)
        self._used.add(product.activations)

    def _matrix(self, product: Product, **fields: Any) -> None:
        fields |= {"place": self._plan.places.get(columns_of(product), 0), "activation": product.activations.address}
        self._add(product.matrix.format("*"), Op.MATRIX, width=product.outputs, **self._source(product), **fields)

    def _preload(self, products: Sequence[Product]) -> None:
        first, family = products[0], family_of(products[0])
        assert first.choice
        again, done, apart = f"next of {family.format('*')}", f"has {family.format('*')}", self._experts_apart(first)
        self._branch(done, Condition.UNEQUAL, a=POSITION)
        self._add("first expert's source", Op.ADD, d=SPARE)
        self._add("first expert's words", Op.ADD, d=FIRST_EXPERT)
        self._label(again)
        for product in {columns_of(product): product for product in products}.values():
            self._matrix(product, keeping=Keeping.PRELOAD, b=FIRST_EXPERT, **{self.expert_field: SPARE})
        self._add("next source", Op.ADD, d=SPARE, a=SPARE, immediate=apart)
        self._add("next words", Op.ADD, d=FIRST_EXPERT, a=FIRST_EXPERT, immediate=self._plan.expert_words[family])
        self._branch(again, Condition.BELOW, a=SPARE, immediate=apart * first.choice.count)
        self._label(done)

    def _end_position(self) -> None:
        """What comes next is decided while the head is still at work, and acted on only after its argmax."""
        self._add("next position", Op.ADD, d=POSITION, a=POSITION, immediate=1)
        self._add("next row of logits", Op.ADD, "logits_row_bytes", d=LOGITS, a=LOGITS)
        self._add("this argmax", Op.ADD, d=FIRST_EXPERT, a=ARGMAX)
        self._add("next argmax", Op.ADD, d=ARGMAX, a=ARGMAX, immediate=4)
        self._add("place of the next id", Op.MASK, d=SPARE, a=POSITION, immediate=_IDS_PER_BEAT - 1)
        self._branch("before done", table="tokens", b=POSITION)
        self._branch("in the prompt", table="prompt_length")
        self._branch("before look up", Condition.BELOW, "prompt_length", b=POSITION, immediate=1)
        self._label("in the prompt")
        self._branch("before take an id", Condition.UNEQUAL, a=SPARE)
        for then in ("read ids", "take an id", "look up", "done"):
            self._label(f"before {then}")
            self._add("argmax", Op.RECEIVE, d=TOKEN, immediate=1)
            self._add("argmax", Op.STORE, a=FIRST_EXPERT, b=TOKEN)
            self._branch(then)

    def _end_run(self) -> None:
        for label, status in (
            ("done", STATUS_DONE),
            ("bad header", STATUS_BAD_HEADER),
            ("bad token", STATUS_BAD_TOKEN),
        ):
            self._label(label)
            self._add(label, Op.WAIT, notifies=True)
            self._add(label, Op.STORE, "status_address", a=self.base, immediate=status)
            self._add(label, Op.END, immediate=DONE_RESPONSE)
        self._label("no image")
        self._add("no image", Op.END, immediate=STATUS_BAD_HEADER)
