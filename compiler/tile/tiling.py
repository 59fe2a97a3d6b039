"""What the tiling of every node shares: where tensors lie, and the writing of vector commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Finish, Index, Operand, Rows, Source, Target, Transfer, Vector
from ...hw.core.scratchpad import row_stride
from ...hw.formats.blocks import ceil_div
from ...hw.records import changed
from ..expressions import ZERO, Expression, Value, of
from ..graph import Axis, Formula, Node, Tensor
from ..graph import Operand as Term
from ..images.image import Image, Run
from ..passes.place import Placement
from ..program import FIRST_PICK, PICKS, Buffer, Code, Memory, Scope, Span, Statement, pick_of
from .expert_pool import ExpertPool
from .rows import Access, Staged, Stored, Tokens

# With one token in a step, latency is all that counts, and so few heads are worth instructions of their own.
MOST_HEADS_APART = 4
PICKED = Access(FIRST_PICK, Operand(source=Source.PICKED))
_ZERO, _CONSTANT = Operand(), Operand(source=Source.CONSTANT)


class Tiling:
    """`build` has the units, but not yet the memories' sizes. `tokens` and `expert` are those of the current node."""

    def __init__(self, image: Image, build: Build, placement: Placement) -> None:
        self.image, self.build, self.placement, self.code = image, build, placement, Code(build.widths.wide)
        self.stored: dict[Tensor, Stored] = {}
        self.staged: dict[Tensor, Staged] = {}
        self.stagings: dict[tuple[Formula, bool, int], Staged] = {}
        # Tensors that are left for their one reader, a `Stage`, to work out.
        self.formulas: dict[Tensor, Formula] = {}
        self.kept: dict[object, Buffer] = {}
        self.setup: list[Statement] = []
        self.pool = ExpertPool(image, self.code, placement.pool_words) if placement.pool_words else None
        self.arrivals: dict[object, Callable[[Run], None]] = {}
        self.departures: dict[object, Callable[[Run], None]] = {}
        # The result of a `Choose` is in the picks, up to this rank.
        self.chosen: dict[Tensor, int] = {}
        self.unshown: dict[Tensor, int] = {}
        self.tokens, self.expert = Tokens(count=image.step_tokens), ZERO
        # Tensors that the current node is the last to read.
        self.dying: list[Tensor] = []
        self.following: Node | None = None
        self.last_uses: dict[Tensor, Node] = {}
        self.unlogged: list[Tensor] = []
        self.numbers = count()

    def apart(self, heads: int) -> bool:
        # The tiles of a larger array span several heads.
        is_small = max(self.build.mac.rows, self.build.mac.cols) <= ROW
        return self.build.tokens == 1 and 1 < heads <= MOST_HEADS_APART and is_small

    def head_groups(self, heads: int) -> list[range]:
        """Groups a node's heads by the instruction that takes them."""
        return [range(head, head + 1) for head in range(heads)] if self.apart(heads) else [range(heads)]

    def temporary(self, name: str, width: int, heads: int = 1, axis: Axis = Axis.CONSTANT, rows: int = 0) -> Stored:
        """`rows` is for heads that need more than their width does."""
        stride = 1 if axis == Axis.CONSTANT else row_stride(self.build.tokens, self.build.scratch_ports)
        index = Index.NONE if stride == 1 else Index.TOKEN if axis == Axis.TOKENS else Index.ORDINAL
        rows = rows or ceil_div(width, ROW)
        return Stored(Buffer(name, Memory.SCRATCH, heads * rows * stride), width, heads, rows, stride, index)

    def scalars(self, name: str, heads: int, axis: Axis = Axis.CONSTANT) -> Stored:
        return changed(self.temporary(name, heads, 1, axis), width=1, heads=heads, packed=True)

    def allocate(self, tensor: Tensor, *, in_place: bool = False) -> Stored:
        """`in_place` lets it take the rows of an operand that nothing reads later."""
        slots, shape = self.placement.slots, (tensor.width, tensor.heads, tensor.axis)
        if tensor in slots and self.build.attnres:
            stored = self.temporary("sources", *shape)
            size = stored.buffer.size
            bank = self.keep("sources", Buffer("sources", Memory.SCRATCH, size * (max(slots.values()) + 1)))
            stored = changed(stored, buffer=bank, start=slots[tensor] * size)
        elif in_place and (spare := self._spare(tensor)):
            stored = spare
        else:
            stored = self.temporary(tensor.name, *shape)
        self.stored[tensor] = stored
        return stored

    def _spare(self, tensor: Tensor) -> Stored | None:
        for each in self.dying:
            is_alike = (each.width, each.heads, each.axis) == (tensor.width, tensor.heads, tensor.axis)
            if is_alike and each in self.stored and each not in self.placement.slots and each.axis != Axis.CONSTANT:
                stored = self.stored[each]
                if not stored.packed and stored.head_rows == ceil_div(each.width, ROW):
                    return stored
        return None

    def keep(self, key: object, buffer: Buffer) -> Buffer:
        """The first buffer that was offered for a key, so that a step and a replay share it."""
        return self.kept.setdefault(key, buffer)

    def access(self, term: Term, width: int, heads: range) -> Access | float:
        """Gives a term as an operand for a result of `width` channels."""
        if not isinstance(term, Tensor):
            return term
        if term in self.chosen:
            return PICKED
        stored = self.stored[term]
        return stored.scalars(heads) if stored.packed or stored.width < width else stored.rows(heads)

    def accesses(self, formula: Formula, width: int, heads: range) -> tuple[Access | float, ...]:
        return tuple(self.access(term, width, heads) for term in (formula.a, formula.b, formula.c))

    def vector(
        self,
        name: str,
        result: Access | None,
        a: Access | float = 0.0,
        b: Access | float = 1.0,
        c: Access | float = 0.0,
        *,
        length: Value,
        repeats: int = 1,
        tokens: Tokens | None = None,
        subtract: bool = False,
        finish: Finish = Finish.NONE,
        target: Target = Target.SCRATCH,
        mxfp8: bool = False,
        point: int = 0,
        rank: int = 0,
        first_index: int = 0,
        w: Value = 0,
    ) -> None:
        """Adds a `Vector` command. Without `tokens` it takes the current node's."""
        if b == 1.0 and c == 0.0:
            a, c, subtract = 0.0, a, False
        if a == 0.0:
            b = 0.0
        reads = {key: each.span for key, each in zip("abc", (a, b, c), strict=True) if isinstance(each, Access)}
        if a is PICKED:
            reads = {key: span for key, span in reads.items() if key != "a"} | PICKS
        writes, rows = pick_of(rank) if finish == Finish.PICK else {}, _ZERO
        if result:
            writes["result"], rows = result
        assert isinstance(a, Access) or not a, "the engine takes a constant only as b or c"
        tokens, length = tokens or self.tokens, of(length)
        vector = Vector(
            a=_operand(a),
            b=_operand(b),
            c=_operand(c),
            b_constant=self._constant(b),
            c_constant=self._constant(c),
            subtract=subtract,
            finish=finish,
            target=target if result else Target.NOWHERE,
            result=Rows(address=rows.address, index=rows.index, row_step=rows.row_step, repeat_step=rows.repeat_step),
            mxfp8=mxfp8,
            # An immediate cannot be negative.
            length=max(0, length.constant),
            repeats=repeats,
            tokens=tokens.count.constant,
            routed=tokens.routed,
            point=point,
            rank=rank,
            first_index=first_index,
        )
        x, y, z = tokens.first, tokens.count.varying, length - vector.length
        self.code.add(self.code.command(name, vector, reads=reads, writes=writes, x=x, y=y, z=z, w=w))

    def _constant(self, term: Access | float) -> int:
        floats = self.build.floats
        return 0 if isinstance(term, Access) or not term else floats.pack(*floats.nearest(term))

    def transfer(
        self,
        name: str,
        transfer: Transfer,
        address: Expression,
        *,
        reads: dict[str, Span] | None = None,
        writes: dict[str, Span] | None = None,
        y: Value = 0,
        z: Value = 0,
    ) -> None:
        """Adds a load or a store, whose `address` counts from the image's arena."""
        reads = {**(reads or {}), "offset": self.image.arena.span()}
        transfer = changed(transfer, offset=address.constant)
        self.code.add(self.code.command(name, transfer, reads=reads, writes=writes, x=address.varying, y=y, z=z))

    @contextmanager
    def in_setup(self) -> Iterator[None]:
        with self.code.into(self.setup), self.code.scoped(Scope.START):
            yield

    @contextmanager
    def each_token(self) -> Iterator[tuple[Run, Expression]]:
        """Loops over the step's tokens, giving each one's run and its place in that."""
        with self.image.each_run(self.code) as run, self.code.count("token", run.count) as offset:
            yield run, offset


def _operand(term: Access | float) -> Operand:
    if isinstance(term, Access):
        return term.operand
    return _CONSTANT if term else _ZERO
