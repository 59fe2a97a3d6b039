"""Products with the network's matrices, and the staging of their inputs."""

from itertools import pairwise

from ...hw.core.instructions import ELEMENT_BYTES, ROW, Element, Finish, Matrix, Operand, Space, Store, Target
from ...hw.core.instructions import Weights as Source
from ...hw.formats.blocks import ceil_div, round_up
from ...hw.formats.floats import LOGIT_POINT
from ...hw.records import changed
from ..expressions import ZERO
from ..graph import Axis, Formula, Logits, Product, Stage
from ..images.image import RESULTS, Block
from ..passes.place import kept_words
from ..program import Buffer, Memory
from .rows import Access, Staged, Stored
from .tiling import Tiling

# With one token, logits wait in this many rows at most, so that they can be written behind the next step.
_WAITING_ROWS, _FEWEST_LOGIT_ROWS = 16, 4
_RING = Buffer("ring", Memory.ORDER, 1 << 32)


def tile_stage(t: Tiling, node: Stage) -> None:
    tensor, formula, mac = node.result, node.formula, t.build.mac
    formula = t.formulas.get(formula.tensors[0], formula)
    # Routed tokens have to be gathered, unless there is only one.
    key = formula, node.mxfp8, tensor.heads
    if t.build.tokens == 1 and key in t.stagings and formula.result("").axis != Axis.ROUTED:
        t.staged[tensor] = t.stagings[key]
        return
    given = formula.result(tensor.name)
    tiles = ceil_div(tensor.width, mac.rows)
    tile_step = ceil_div(t.build.tokens, mac.batch)
    staged = Staged(Buffer(tensor.name, Memory.ACTIVATIONS, tensor.heads * tiles * tile_step), tiles, tile_step)
    t.staged[tensor] = t.stagings[key] = staged
    fields = {"target": Target.TOKEN_VECTORS, "mxfp8": node.mxfp8}
    joins, segments = given.heads > tensor.heads, len(mac.segments)
    if joins and given.width % ROW:
        joined = _join(t, tensor.name, formula)
        result = Access(staged.buffer.span(), Operand(row_step=tile_step))
        t.vector(tensor.name, result, joined.rows(), length=tensor.width, **fields)
        return
    head_rows = given.width // ROW if joins else tiles * segments
    for heads in t.head_groups(given.heads):
        span = staged.buffer.span(heads.start * head_rows, head_rows) if t.apart(given.heads) else staged.buffer.span()
        result = Access(span, Operand(row_step=tile_step, repeat_step=head_rows))
        operands = t.accesses(formula, given.width, heads)
        t.vector(
            tensor.name, result, *operands, length=given.width, repeats=len(heads), subtract=formula.subtract, **fields
        )


def _computed(t: Tiling, name: str, formula: Formula) -> Stored:
    given = formula.result(name)
    stored = t.temporary(name, given.width, given.heads, given.axis)
    for heads in t.head_groups(given.heads):
        operands = t.accesses(formula, given.width, heads)
        t.vector(name, stored.rows(heads), *operands, length=given.width, repeats=len(heads), subtract=formula.subtract)
    return stored


def _join(t: Tiling, name: str, formula: Formula) -> Stored:
    """Heads that end inside a row are moved an element at a time, each as the sum of itself."""
    parts, given = _computed(t, name, formula), formula.result(name)
    joined = t.temporary(f"{name}.joined", given.width * given.heads, 1, given.axis)
    for head in range(given.heads):
        own = parts.head(head)
        fields = {"repeats": given.width, "first_index": head * given.width, "finish": Finish.SUM}
        t.vector(f"{name}.joined", joined.rows(), own.elements(Element.REPEAT), length=1, **fields)
    return joined


def tile_product(t: Tiling, node: Product) -> None:
    tensor, result = node.result, t.allocate(node.result)
    if node.x.heads == 1 and tensor.width % ROW == 0 and not t.apart(tensor.heads):
        whole = tensor.heads * tensor.width
        _multiply(t, node, changed(result, heads=1).part(0, whole), (1, whole), range(1), range(whole))
        return
    groups = (
        t.head_groups(tensor.heads) if t.image.loads_heads else [range(head, head + 1) for head in range(tensor.heads)]
    )
    for heads in groups:
        _multiply(t, node, result.only(heads), (tensor.heads, tensor.width), heads, range(tensor.width))


def _multiply(t: Tiling, node: Product, result: Stored, shape: tuple[int, int], heads: range, outputs: range) -> None:
    """A long sum is cut at fixed inputs, whatever the step, so that its bits do not depend on that."""
    name, inputs, longest = node.result.name, node.x.width, t.image.longest_sum
    if inputs > longest and node.x.heads > 1 and len(heads) > 1:
        for at, head in enumerate(heads):
            _multiply(t, node, result.head(at), shape, range(head, head + 1), outputs)
        return
    for first in range(0, inputs, longest):
        block = Block(node.weights, (*shape, inputs), heads, outputs, range(first, min(first + longest, inputs)))
        partial = t.temporary(f"{name}.partial", result.width, result.heads, node.result.axis) if first else result
        _multiply_block(t, node, block, partial)
        if first:
            t.vector(name, result.rows(), partial.rows(), 1.0, result.rows(), length=result.width, repeats=result.heads)


def _multiply_block(t: Tiling, node: Product, block: Block, result: Stored) -> None:
    code, mac, staged, weights = t.code, t.build.mac, t.staged[node.x], node.weights
    form, is_kept, count = t.image.format_of(weights), weights.name in t.placement.kept_matrices, t.tokens.count
    matrix = Matrix(
        weights=Source.KEPT if is_kept else Source.RING,
        format=form,
        point=t.image.scale_point(weights),
        heads=len(block.heads),
        shares_inputs=node.x.heads == 1,
        inputs=len(block.inputs),
        outputs=len(block.outputs),
        vectors=count.constant,
        activations=0,
        tile_step=staged.tile_step,
        result=0,
        row_step=result.stride,
    )
    reads = {"activations": staged.span(block.heads if node.x.heads > 1 else range(1), block.inputs.start // mac.rows)}
    command = code.command(node.result.name, matrix, reads=reads, writes={"result": result.span()}, y=count.varying)
    if not is_kept:
        # Until an expert is chosen, the port can read only what comes before it in the ring, so all else goes first.
        # But nothing passes its router, so that the port has work while the choice is made.
        own = {"ring": _RING.span(next(t.numbers), 1)} if weights.experts > 1 or node.steers else {}
        load = t.image.load_block(code, block, t.expert, keeps=False)
        reads = reads | ({} if own else {"ring": _RING.span()})
        code.add(changed(command, reads=reads, writes={**command.writes, **own}, weights=load))
        return
    words = kept_words(block, t.image, t.build)
    if t.pool and weights.experts > 1:
        offset, expert = t.pool.place(block, words, t.expert)
        reads["address"] = t.pool.buffer.span(offset)
        code.add(changed(command, reads=reads, values={**command.values, "w": expert}))
        return
    if block not in t.kept:
        kept = t.keep(block, Buffer(weights.name, Memory.KEPT_WEIGHTS, words * weights.experts, persistent=True))
        with t.in_setup(), code.count("expert", weights.experts) as expert:
            code.add(changed(t.image.load_block(code, block, expert, keeps=True), writes={"kept": kept.span()}))
    values = {**command.values, **({} if t.expert == ZERO else {"w": t.expert * words})}
    code.add(changed(command, reads={**reads, "address": t.kept[block].span()}, values=values))


def logits_at_once(inputs: int) -> int:
    """Gives the size of a chunk of logits, for a head with so many inputs."""
    return round_up(inputs, ROW * _FEWEST_LOGIT_ROWS)


def tile_logits(t: Tiling, node: Logits) -> None:
    """Logits come in chunks, with a running argmax. The array works on one chunk while the one before is written."""
    name, words, is_single = node.result.name, node.result.width, t.build.tokens == 1
    size = logits_at_once(node.x.width)
    firsts = list(range(0, words, size))
    turns = min(len(firsts), max(2, _WAITING_ROWS * ROW // size * is_single))
    # With kept weights the next step is soon ready to start. It waits for the last chunk, and for room in the queue of
    # stores, so that chunk is short and one store takes them all.
    if is_single and turns == len(firsts) and node.weights.name in t.placement.kept_matrices:
        last = (words - 1) // (step := max(ROW, t.build.mac.cols)) * step
        firsts, size, turns = sorted({*firsts, last}), words, 1
    chunks = [range(*ends) for ends in pairwise([*firsts, words])]
    buffers = [t.temporary(name, min(size, words), 1, node.result.axis) for _ in range(turns)]
    if is_single:
        buffers = [changed(each, buffer=changed(each.buffer, persistent=True)) for each in buffers]

    def rows_of(outputs: range) -> Stored:
        return buffers[outputs.start // size % turns].part(outputs.start % size, len(outputs))

    def multiply(turn: int) -> None:
        if turn < len(chunks):
            _multiply(t, node, rows_of(chunks[turn]), (1, words), range(1), chunks[turn])

    scale = t.access(node.scale, words, range(1))
    multiply(0)
    for turn, outputs in enumerate(chunks):
        multiply(turn + 1)
        logits = rows_of(outputs)
        fields = {"finish": Finish.PICK, "point": LOGIT_POINT, "first_index": outputs.start}
        t.vector(f"{name}.argmax", logits.rows(), logits.rows(), scale, length=logits.width, **fields)
        if outputs.stop % size and outputs.stop < words:
            continue
        logits = rows_of(written := range(outputs.start // size * size, outputs.stop))
        store = Store(space=Space.SCRATCH, record_bytes=logits.width * ELEMENT_BYTES, step=logits.stride)
        with t.each_token() as (run, offset):
            address = run.logits + offset * t.image.logits_bytes + written.start * ELEMENT_BYTES
            t.transfer(
                f"{name}.logits", store, address, reads={"address": logits.span()}, writes=RESULTS, z=run.first + offset
            )
