"""The fetch thread's program for a nano image: the header, the loop over positions, and the status."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...hw.chip import DONE_RESPONSE, STATUS_BAD_HEADER, STATUS_BAD_TOKEN, STATUS_DONE, ChipParams
from ...hw.isa import Condition, FetchInstruction, Keeping, Op, Space
from ...hw.mac import SEGMENT_ROWS
from ...hw.machine import TABLE_ENTRY_BYTES
from ..network.nano import SCALE_EXPONENT, NanoShape
from ..network.nano_image import ALIGNMENT, DESCRIPTOR, HEADER_BYTES, HEADER_WORDS, IMAGE_VERSION, MAGIC
from .decode_step import Embedding
from .steps import Buffer, Choice, Copy, Product
from .weight_plan import WeightPlan, columns_of, family_of

POSITION, TOKEN, LOGITS, ARGMAX, SPARE, FIRST_EXPERT = range(1, 7)

# The table holds the header, then the ids that came in one beat, then every array's address.
_HEADER = {name: index for index, name in enumerate(HEADER_WORDS)}
_IDS_PER_BEAT = ALIGNMENT // TABLE_ENTRY_BYTES
_IDS = 36
_ARRAYS = _IDS + _IDS_PER_BEAT


class FetchProgram:
    """`notes` says what each instruction is for."""

    def __init__(self, params: ChipParams, shape: NanoShape, groups: Sequence[int], plan: WeightPlan) -> None:
        self._params, self._shape, self._groups, self._plan = params, shape, groups, plan
        self._entries = {spec.name: _ARRAYS + index for index, spec in enumerate(shape.arrays())}
        self.table_entries = _ARRAYS + len(self._entries)
        self.notes: list[str] = []
        self._program: list[FetchInstruction] = []
        self._labels: dict[str, int] = {}
        self._jumps: dict[int, str] = {}

    def write(
        self, copies: Iterable[Copy], embedding: Embedding, products: Sequence[Product]
    ) -> tuple[FetchInstruction, ...]:
        self._check_header()
        self._load_constants(copies)
        self._next_token()
        self._look_up(embedding)
        self._multiply(products)
        self._end_position()
        self._end_run()
        for index, label in self._jumps.items():
            self._program[index] = replace(self._program[index], place=self._labels[label])
        return tuple(self._program)

    def _add(self, note: str, op: Op, table: str = "", **fields: Any) -> None:
        entry = _HEADER.get(table, self._entries.get(table)) if table else fields.pop("entry", None)
        assert entry is not None or not table
        self._program.append(FetchInstruction(op=op, reads_table=entry is not None, entry=entry or 0, **fields))
        self.notes.append(note)

    def _label(self, label: str) -> None:
        self._labels[label] = len(self._program)

    def _branch(self, label: str, condition: Condition = Condition.EQUAL, table: str = "", **fields: int) -> None:
        self._jumps[len(self._program)] = label
        self._add(
            f"{table.replace('_', ' ')}: {label}" if table else label, Op.BRANCH, table, condition=condition, **fields
        )

    def _require_aligned(self, word: str, size: int, otherwise: str = "bad header") -> None:
        self._add(word.replace("_", " "), Op.MASK, word, d=SPARE, immediate=size - 1)
        self._branch(otherwise, Condition.UNEQUAL, a=SPARE)

    def _check_header(self) -> None:
        sizes = self._shape.sizes
        self._add("header", Op.COPY, width=len(_HEADER) * TABLE_ENTRY_BYTES, runs=1)
        self._add("header", Op.WAIT)
        # With both of these wrong, memory holds no image, and no address in it can be trusted with a status.
        self._branch("an image", table="magic", immediate=MAGIC)
        self._branch("no image", Condition.UNEQUAL, "version", immediate=IMAGE_VERSION)
        self._label("an image")
        self._require_aligned("status_address", 4, "no image")
        fixed = {"magic": MAGIC, "version": IMAGE_VERSION, **sizes._asdict()}
        for word, value in (fixed | {"mla_mask": self._shape.mla_mask, "descriptors": len(self._entries)}).items():
            self._branch("bad header", Condition.UNEQUAL, word, immediate=value)
        self._add("tokens", Op.ADD, "tokens", d=SPARE)
        self._branch("bad header", Condition.UNEQUAL, "tokens_again", b=SPARE)
        self._branch("bad header", a=SPARE)
        self._branch("bad header", Condition.NOT_BELOW, a=SPARE, immediate=sizes.max_positions + 1)
        self._branch("bad header", Condition.BELOW, "logits_row_bytes", immediate=4 * sizes.vocabulary)
        self._require_aligned("logits_row_bytes", 4 * math.gcd(sizes.vocabulary, 4))
        for region in ("descriptor", "token", "logits", "argmax"):
            self._require_aligned(f"{region}_address", ALIGNMENT)
            self._branch("bad header", Condition.BELOW, f"{region}_address", immediate=HEADER_BYTES)
        for group in self._groups:
            self._add(f"groups of {group}", Op.GROUP, immediate=(group // SEGMENT_ROWS).bit_length() - 1)
            self._branch("good header", table="group", immediate=group)
        self._branch("bad header")
        self._label("good header")

    def _load_constants(self, copies: Iterable[Copy]) -> None:
        size = TABLE_ENTRY_BYTES
        runs = {"width": size, "runs": len(self._entries), "stride": DESCRIPTOR.size, "pitch": size}
        self._add("addresses", Op.COPY, "descriptor_address", immediate=size, place=_ARRAYS * size, **runs)
        self._add("logits", Op.ADD, "logits_address", d=LOGITS)
        self._add("argmaxes", Op.ADD, "argmax_address", d=ARGMAX)
        self._add("addresses", Op.WAIT)
        for copy in copies:
            runs = {"width": copy.width, "runs": copy.runs, "stride": copy.stride, "pitch": copy.width}
            self._copy(copy.array, copy.buffer, immediate=copy.offset, **runs)

    def _copy(self, array: str, buffer: Buffer, offset: int = 0, **fields: Any) -> None:
        place = buffer.address * 2 * self._params.vector_lanes + offset
        self._add(array, Op.COPY, array, space=Space.PARAMETERS, place=place, **{"runs": 1} | fields)

    def _next_token(self) -> None:
        """A read brings four ids. None is used before the position ahead of it has its argmax."""
        self._label("read ids")
        self._add("ids", Op.MULTIPLY, d=TOKEN, a=POSITION, immediate=TABLE_ENTRY_BYTES)
        self._add("ids", Op.COPY, "token_address", a=TOKEN, place=_IDS * TABLE_ENTRY_BYTES, width=ALIGNMENT, runs=1)
        self._add("the first id", Op.ADD, d=SPARE)
        self._add("ids", Op.WAIT)
        self._label("take an id")
        self._add("token", Op.ADD, d=TOKEN, entry=_IDS, index=SPARE)
        self._branch("bad token", Condition.NOT_BELOW, a=TOKEN, immediate=self._shape.sizes.vocabulary)

    def _look_up(self, embedding: Embedding) -> None:
        hidden = self._shape.sizes.hidden
        self._label("look up")
        self._add("embedding row", Op.MULTIPLY, d=SPARE, a=TOKEN, immediate=hidden // 2)
        self._copy("emb.q", embedding.codes, a=SPARE, width=hidden // 2)
        *others, usual = {min(group, hidden): group for group in self._groups}.items()
        for _, group in others:
            self._branch(f"scales by {group}", table="group", immediate=group)
        for size, group in (usual, *others):
            self._label(f"scales by {group}")
            groups, chunks = hidden // size, size // embedding.chunk
            for array, buffer, width in (("emb.z", embedding.zeros, 1), ("emb.s", embedding.scales, 2)):
                offset = SPARE if width * groups > 1 else TOKEN
                if offset == SPARE:
                    self._add(array, Op.MULTIPLY, d=SPARE, a=TOKEN, immediate=width * groups)
                for chunk in range(chunks):
                    runs = {"width": width, "runs": groups, "stride": width, "pitch": 2 * chunks}
                    self._copy(array, buffer, 2 * chunk, a=offset, notifies=(width, chunk) == (2, chunks - 1), **runs)
            if others:
                self._branch("looked up")
        self._label("looked up")
        self._add("logits", Op.EMIT, a=LOGITS)

    def _multiply(self, products: Sequence[Product]) -> None:
        """A kept expert is preloaded ahead of its router, whose arrival then vouches for it."""
        routers = {product.choice.pick: product for product in products if product.choice}
        preloads = {family_of(product).replace("e{}", "router"): family_of(product) for product in routers.values()}
        received: set[Choice] = set()
        used: set[Buffer] = set()
        for product in products:
            if (family := preloads.get(product.matrix)) in self._plan.expert_words:
                self._preload([each for each in products if each.choice and family_of(each) == family])
            kept, fields = columns_of(product) in self._plan.places, {}
            if choice := product.choice:
                register = FIRST_EXPERT + choice.slot
                if choice not in received:
                    apart = self._plan.expert_words[family_of(product)] if kept else self._entries_apart(product)
                    self._add(choice.pick.name, Op.RECEIVE, d=register, immediate=apart)
                    received.add(choice)
                fields = {"keeping": Keeping.KEPT, "b": register} if kept else {"index": register}
            elif kept:
                fields = {"keeping": Keeping.ONCE, "d": POSITION}
            self._matrix(product, notifies=product.activations not in used, **fields)
            used.add(product.activations)

    def _entries_apart(self, product: Product) -> int:
        return sum(name.startswith(f"{family_of(product).format(0)}.") for name in self._entries)

    def _matrix(self, product: Product, **fields: Any) -> None:
        self._add(
            product.matrix.format("*"),
            Op.MATRIX,
            f"{product.matrix.format(0)}.q",
            immediate=product.first,
            width=product.outputs,
            runs=product.inputs // 2,
            stride=product.all_outputs,
            place=self._plan.places.get(columns_of(product), 0),
            activation=product.activations.address,
            point=-SCALE_EXPONENT,
            **fields,
        )

    def _preload(self, products: Sequence[Product]) -> None:
        first, family = products[0], family_of(products[0])
        assert first.choice
        again, done, apart = f"next of {family.format('*')}", f"has {family.format('*')}", self._entries_apart(first)
        self._branch(done, Condition.UNEQUAL, a=POSITION)
        self._add("first expert's entries", Op.ADD, d=SPARE)
        self._add("first expert's words", Op.ADD, d=FIRST_EXPERT)
        self._label(again)
        for product in {columns_of(product): product for product in products}.values():
            self._matrix(product, keeping=Keeping.PRELOAD, index=SPARE, b=FIRST_EXPERT)
        self._add("next entries", Op.ADD, d=SPARE, a=SPARE, immediate=apart)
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
            self._add(label, Op.STORE, "status_address", immediate=status)
            self._add(label, Op.END, immediate=DONE_RESPONSE)
        self._label("no image")
        self._add("no image", Op.END, immediate=STATUS_BAD_HEADER)
