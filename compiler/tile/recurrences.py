"""Nodes that carry state from one token of a sequence to the next, and the log from which drafts are replayed."""

from dataclasses import replace

from ...hw.core.instructions import ELEMENT_BYTES, ROW, Index, Load, Recur, Space, State, Store
from ...hw.core.scratchpad import row_stride
from ...hw.core.state_words import head_bytes
from ...hw.formats.blocks import ceil_div
from ..expressions import Expression
from ..graph import Convolve, DeltaRule, Logged, Tensor
from ..images.image import CONTEXTS, Run
from ..program import Buffer, Fence, Memory, equal
from .rows import Stored, Tokens
from .tiling import Tiling

# Heads go through the unit in order, so that the scheduler sees which is the most urgent.
_UNIT = Buffer("KDA unit", Memory.ORDER).span()


def _move(t: Tiling, kind: type[Load | Store], rows: Stored, address: Expression, index: Expression) -> None:
    """Heads that end inside a row are moved one by one, so that they take only their own bytes in memory."""
    together = rows.heads if rows.width % ROW == 0 else 1
    transfer = kind(space=Space.SCRATCH, record_bytes=ELEMENT_BYTES * together * rows.width, step=rows.stride)
    for at in range(rows.heads // together):
        span = {"address": rows.span(range(at * together, (at + 1) * together))}
        start = address + at * transfer.record_bytes
        reads, writes = ({}, span) if kind is Load else (span, CONTEXTS)
        t.transfer(rows.buffer.name, transfer, start, reads=reads, writes=writes, z=index)


def tile_logged(t: Tiling, node: Logged) -> None:
    """Neighbours are moved in one loop, once the last has its place."""
    t.stored[node.result] = t.stored[node.x] if node.x else t.allocate(node.result)
    t.unlogged.append(node.result)
    if isinstance(t.following, Logged):
        return
    with t.code.when(~equal(t.image.logs if node.x else 1, 0)), t.each_token() as (run, offset):
        for tensor in t.unlogged:
            address = run.log + offset * t.placement.log_bytes + t.placement.log_offsets[tensor]
            _move(t, Store if node.x else Load, t.stored[tensor], address, run.first + offset)
    t.unlogged = []


def tile_convolve(t: Tiling, node: Convolve) -> None:
    """The state is partial sums of later outputs, not earlier inputs, so that an output takes one multiply-add."""
    tensor, code, x, taps = node.result, t.code, t.stored[node.x], t.stored[node.taps]
    result, is_kept = t.allocate(tensor), t.placement.keeps_state
    slots = row_stride(t.image.params.step_sequences, t.build.scratch_ports)
    ages, size = node.taps.depth - 1, x.heads * x.head_rows * slots
    buffer = Buffer(f"{tensor.name}s", Memory.SCRATCH, ages * size, persistent=is_kept)
    every = Stored(
        t.keep(tensor, buffer) if is_kept else buffer, x.width, ages * x.heads, x.head_rows, slots, Index.REGISTER
    )
    sums = [replace(every, heads=x.heads, start=age * size) for age in range(ages)]

    def arrive(run: Run) -> None:
        with code.when(equal(run.position, 0)) as otherwise:
            t.vector(buffer.name, every.rows(), length=x.width, repeats=every.heads, tokens=Tokens(), w=run.slot)
            with code.into(otherwise):
                _move(t, Load, every, run.source + t.placement.state_offsets[tensor], run.slot)

    def leave(run: Run) -> None:
        _move(t, Store, every, run.sink + t.placement.state_offsets[tensor], run.slot)

    if sums and is_kept:
        t.arrivals[tensor], t.departures[tensor] = arrive, leave
    elif sums:
        with t.image.each_run(code) as run:
            arrive(run)
    with t.image.each_run(code) as run:
        # The loop is short, so its values are not read from the table again for each token.
        slot = code.held("slot", run.slot)
        count = run.count.at_most(max(1, ages)) if node.only_state else run.count
        with code.through("token", run.first + run.count - count, count) as token:
            for age, into in list(enumerate((result, *sums)))[node.only_state :]:
                # Only the output is urgent.
                for heads in [range(x.heads)] if age else t.head_groups(x.heads):
                    earlier = sums[age].rows(heads) if age < ages else 0.0
                    terms = x.rows(heads), replace(taps, start=ages - age).rows(heads), earlier
                    sizes = {"length": x.width, "repeats": len(heads), "tokens": Tokens(token)}
                    t.vector(into.buffer.name, into.rows(heads), *terms, w=slot, **sizes)
    # In the loop above, each run would wait for the store of the one before.
    if sums and not is_kept:
        with t.image.each_run(code) as run:
            leave(run)


def tile_delta_rule(t: Tiling, node: DeltaRule) -> None:
    tensor, code, unit = node.result, t.code, t.build.kda
    assert unit
    rows, name, words = ceil_div(unit.key_dim, ROW), tensor.name, unit.words_per_head
    # A replay loads its inputs. The zeros that a load puts after them have an exponent, which would coarsen a block.
    shows_zeros = node.only_state and tensor.width < unit.key_dim
    inputs = {key: _padded(t, getattr(node, key), rows, always=shows_zeros) for key in ("q", "k", "v", "alpha")}
    result = t.stored[tensor] = t.temporary(name, tensor.width, tensor.heads, tensor.axis, rows)
    idle = Recur(
        heads=tensor.heads, q=0, k=0, v=0, alpha=0, beta=0, result=0, row_step=0, source=State.QUEUE, sink=State.QUEUE
    )
    fields = {"space": Space.STATE, "records": tensor.heads, "record_bytes": head_bytes(unit)}

    def recur(run: Run, heads: range, source: State, sink: State, kept: Buffer | None = None) -> None:
        reads = {key: each.span(heads) for key, each in inputs.items()} | {"beta": t.stored[node.beta].span()}
        writes = {"result": result.span(heads), "unit": _UNIT} | (
            {"address": kept.span(heads.start * words, len(heads) * words)} if kept else {}
        )
        instruction = replace(
            idle, heads=len(heads), first_head=heads.start, row_step=result.stride, source=source, sink=sink
        )
        x, y, z, w = run.first, run.count, run.position, run.slot * (tensor.heads * words * bool(kept))
        code.add(code.command(name, instruction, reads=reads, writes=writes, x=x, y=y, z=z, w=w))

    # State passes through the unit, so its load, the recurrence and its store must be dispatched one after another.
    def load(run: Run) -> None:
        t.transfer(name, Load(**fields), run.source + t.placement.state_offsets[tensor])
        code.add(Fence())

    def store(run: Run) -> None:
        code.add(Fence())
        t.transfer(name, Store(**fields), run.sink + t.placement.state_offsets[tensor], writes=CONTEXTS)
        code.add(Fence())

    if not t.placement.keeps_state:
        # With one recurrence for both branches, its waits could come to include its own load.
        with t.image.each_run(code) as run, code.when(equal(run.position, 0)) as otherwise:
            recur(run, range(tensor.heads), State.NOWHERE, State.QUEUE)
            store(run)
            with code.into(otherwise):
                load(run)
                recur(run, range(tensor.heads), State.QUEUE, State.QUEUE)
                store(run)
        return

    size = tensor.heads * words * t.image.params.step_sequences
    kept = t.keep(tensor, Buffer(name, Memory.KEPT_STATE, size, persistent=True))

    def move(run: Run, source: State, sink: State) -> None:
        instruction, first = replace(idle, source=source, sink=sink), run.slot * (tensor.heads * words)
        code.add(code.command(name, instruction, writes={"address": kept.span()}, z=1, w=first))

    def arrive(run: Run) -> None:
        with code.when(~equal(run.position, 0)):
            load(run)
            move(run, State.QUEUE, State.KEPT)

    def leave(run: Run) -> None:
        code.add(Fence())
        move(run, State.KEPT, State.QUEUE)
        store(run)

    t.arrivals[tensor], t.departures[tensor] = arrive, leave
    with t.image.each_run(code) as run:
        for heads in t.head_groups(tensor.heads):
            recur(run, heads, State.KEPT, State.KEPT, kept)


def _padded(t: Tiling, tensor: Tensor, rows: int, *, always: bool) -> Stored:
    """Zeros fill the heads for a unit that was built for wider ones."""
    stored = t.stored[tensor]
    if stored.head_rows == rows and not always:
        return stored
    padded = t.temporary(f"{tensor.name}.padded", tensor.width, tensor.heads, tensor.axis, rows)
    t.vector(padded.buffer.name, padded.rows(), length=rows * ROW, repeats=tensor.heads)
    t.vector(padded.buffer.name, padded.rows(), stored.rows(), length=tensor.width, repeats=tensor.heads)
    return padded
