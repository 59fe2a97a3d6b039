"""The adapter for nano-kpu's images, which are used as they are: the program is in ROM, and finds each array itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from ...hw.core.build import Build
from ...hw.core.chip import DONE_RESPONSE, STATUS_BAD_TOKEN, STATUS_DONE, ChipParams
from ...hw.core.encoding import FieldWidths, fitting_widths
from ...hw.core.instructions import (
    ELEMENT_BYTES,
    NIBBLE_WORDS,
    ROW,
    Engine,
    Format,
    Instruction,
    Load,
    LoadRows,
    Op,
    Space,
)
from ...hw.core.weight_words import STRIP_COLUMNS, least_ring_for_rows
from ...hw.formats.blocks import ceil_div
from ...hw.formats.floats import FloatFormat
from ...inputs.errors import InputError
from ...networks.nano import SCALE_EXPONENT, NanoShape, small_format
from ...networks.nano_image import DESCRIPTOR, HEADER_WORDS, MAX_SIZE
from ..expressions import ONE, ZERO, Expression, Variable, of, table
from ..graph import Parameter, Weights
from ..layers.functions import Conventions
from ..program import ALWAYS, Buffer, Code, Command, Fence, Span, below, equal
from .image import RESULTS, STORE_ARGMAX, Block, Image, Run, Sections
from .nano_embedding import COPIED_TOKENS, Embedding
from .nano_header import check_header, header, store_status
from .nano_tensors import normalize

RUN_TIME_GROUPS = (64, 128)
_HOST_WORDS = (
    *("tokens", "tokens_again", "prompt_length", "token_address"),
    *("logits_address", "logits_row_bytes", "argmax_address", "status_address"),
)
_STATUS = len(HEADER_WORDS)
_FIRST_ID = _STATUS + 1


def run_time_groups(shape: NanoShape) -> tuple[int, ...]:
    """The sizes of group that a chip for this shape takes."""
    usual = (each for each in RUN_TIME_GROUPS if not replace(shape, group=each).misfit())
    return tuple(dict.fromkeys([shape.group, *usual]))


def _offset_of(name: str) -> float:
    form = small_format(name)
    return form.offset if form else 0


@lru_cache(maxsize=1)
def _array_entries(shape: NanoShape) -> dict[str, int]:
    """The entry of the table that holds each array's address. A sweep asks for them at every point."""
    return {spec.name: at for at, spec in enumerate(shape.arrays(), start=_FIRST_ID + shape.sizes.max_positions)}


class NanoImage(Image):
    """The table has the header, the ids and the arrays' addresses."""

    has_contexts = False
    has_rom = True
    loads_heads = False
    longest_sum = MAX_SIZE**2

    def __init__(self, params: ChipParams, shape: NanoShape) -> None:
        self.params, self.shape, self.network = params, shape, shape.network
        self.position_limit = positions = shape.sizes.max_positions
        if positions > params.cache_positions:
            raise InputError(
                f"the image has {positions:,} for max_positions, and the chip takes at most "
                f"{params.cache_positions:,}; lower the first, or raise cache.positions"
            )
        if max(params.step_tokens, params.step_sequences) > 1:
            raise InputError(
                "chip: a nano image is decoded one token at a time; leave step.tokens and step.sequences out"
            )
        self.groups = run_time_groups(shape)
        self.conventions = Conventions(_offset_of, transposes=False, mxfp8=False)
        self.mac = params.mac.replace(wide_weights=True)
        self.step_tokens, self.logs, self.logits_bytes = ONE, ZERO, 0
        self._arrays = _array_entries(shape)
        self.table_entries = _FIRST_ID + positions + len(self._arrays)
        self._position = Variable("position", positions // 2)
        self._given, self._logits, self._group = Variable("given"), Variable("logits"), Variable("group order")
        # The port is busy with the experts until about the first of these positions.
        first, (copies, rest) = shape.sizes.experts // 2, divmod(self.network.vocabulary, COPIED_TOKENS)
        self._copying, hidden = range(first, first + copies), self.network.hidden
        fits = not (rest or hidden % ROW) and hidden <= min(self.groups) and params.vector_lanes >= ROW
        if fits and 2 * self._copying.stop <= positions:
            self.kept_embedding_bytes = self.network.vocabulary * (hidden // 2 + 2 * ELEMENT_BYTES)

    def begin(self, state_bytes: int, entry_bytes: int, log_bytes: int) -> None:
        """Nothing of a sequence lies in memory."""

    def format_of(self, weights: Weights) -> Format:
        return Format.INT4

    def scale_point(self, weights: Weights) -> int:
        return -SCALE_EXPONENT

    def block_bytes(self, block: Block) -> int:
        inputs = len(block.inputs)
        return len(block.heads) * len(block.outputs) * (inputs // 2 + 3 * ceil_div(inputs, self.shape.group))

    def load_block(self, code: Code, block: Block, expert: Expression, *, keeps: bool) -> Command:
        (heads, width, inputs), name = block.shape, block.weights.name
        first, following = (self._arrays[f"{name.format(at % block.weights.experts)}.q"] for at in (0, 1))
        entry = expert * (following - first) + first
        x, y, z = table(entry), table(entry + 1), table(entry + 2)
        column = block.heads.start * width + block.outputs.start
        load = LoadRows(inputs=inputs, columns=heads * width, first=column, outputs=len(block.outputs), keeps=keeps)
        return code.command(name, load, x=x, y=y, z=z, w=of(self._group))

    def load_parameter(self, code: Code, node: Parameter, rows: Span) -> None:
        tensor, form = node.result, small_format(node.result.name)
        assert form
        heads, width = (1, tensor.heads * tensor.width) if tensor.width % ROW == 0 else (tensor.heads, tensor.width)
        record_bytes, head_rows = 2 * tensor.depth, ceil_div(width, ROW) * tensor.depth
        space = Space.UINT16 if "u" in form.dtype else Space.INT16
        load = Load(space=space, records=width, record_bytes=record_bytes, step=tensor.depth, point=-form.exponent)
        for head in range(heads):
            own = {"address": rows.buffer.span(rows.start + head * head_rows, head_rows)}
            at = replace(load, offset=head * width * record_bytes)
            code.add(code.command(tensor.name, at, writes=own, x=table(self._arrays[tensor.name])))
            for tap in range(tensor.depth):
                normalize(code, tensor.name, own["address"], width, tap, tensor.depth)

    def embed(self, code: Code, rows: Span, *, keeps: bool) -> None:
        """The look-up waits for the argmax of the position before, even if the image gives the token."""
        position, token, argmax = of(self._position), Variable("token"), Variable("argmax")
        (hidden, vocabulary), form = (self.network.hidden, self.network.vocabulary), FloatFormat(self.params.float_bits)
        *others, usual = groups = sorted({min(group, hidden) for group in self.groups})
        embedding = Embedding(code, form, vocabulary, hidden, groups[0])
        addresses = [table(self._arrays[f"emb.{part}"]) for part in "qsz"]

        def take_token() -> None:
            code.assign(token, table(position + _FIRST_ID))
            with code.when(~below(position, of(self._given))):
                code.read_picks(token, Op.PICK)
            code.add(Fence())
            code.read_picks(argmax, Op.PICK)
            code.add(Fence())

        def read(arrays: list[Expression]) -> None:
            statements = code.statements
            for group in others:
                with code.into(statements), code.when(equal(header("group"), group)) as statements:
                    embedding.read(arrays, of(token), rows, group)
            with code.into(statements):
                embedding.read(arrays, of(token), rows, usual)

        first, stop = self._copying.start, self._copying.stop
        with code.when(below(position, stop) if keeps else ALWAYS) as once_copied:
            arrays = [code.assign(Variable("array"), address) for address in addresses]
            take_token()
            if not keeps:
                read(arrays)
            else:
                with code.when(~below(of(token) + first * COPIED_TOKENS, position * COPIED_TOKENS)) as otherwise:
                    read(arrays)
                    with code.into(otherwise):
                        embedding.read_copy(of(token), rows)
                with code.when(~below(position, first)):
                    embedding.copy(arrays, code.assign(token, position - first))
                with code.into(once_copied):
                    take_token()
                    embedding.read_copy(of(token), rows)
        code.add(Fence())
        with code.floating(~equal(position, 0)):
            self._store_argmax(code, of(argmax))

    def _store_argmax(self, code: Code, argmax: Expression) -> None:
        """Stores the argmax of the position before the current one."""
        address = header("argmax_address") + (of(self._position) - 1) * ELEMENT_BYTES
        code.add(code.command("argmax", STORE_ARGMAX, writes=RESULTS, x=address, z=argmax))

    @contextmanager
    def each_run(self, code: Code) -> Iterator[Run]:
        yield Run(count=ONE, position=of(self._position), logits=of(self._logits))

    def frame(self, code: Code, sections: Sections) -> None:
        position, count = of(self._position), Variable("tokens")
        words = Load(space=Space.SCALAR, records=0, record_bytes=ELEMENT_BYTES, address=_FIRST_ID)
        sizes = {"records": len(self._arrays), "record_bytes": DESCRIPTOR.size}
        addresses = replace(words, offset=ELEMENT_BYTES, address=min(self._arrays.values()), **sizes)
        # Other entries of the table are used while these two loads run, so each has a wait of its own below.
        check_header(code, self.shape, len(self._arrays), self.groups, addresses)
        code.add(code.command("ids", words, x=header("token_address"), y=header("tokens")), Fence())
        for group in self.groups:
            with code.when(equal(header("group"), group)):
                code.assign(self._group, (group // ROW).bit_length() - 1)
        code.write_table(_STATUS, STATUS_DONE)
        code.assign(count, header("tokens"))
        code.assign(self._given, header("prompt_length"))
        with code.when(equal(of(self._given), 0)):
            code.assign(self._given, of(count))
        code.assign(self._position, 0)
        code.assign(self._logits, header("logits_address"))

        def stop_at_a_bad_token() -> None:
            is_bad = ~below(table(position + _FIRST_ID), self.network.vocabulary)
            with code.when(below(position, of(self._given))), code.when(below(position, of(count))), code.when(is_bad):
                code.assign(count, position)
                code.write_table(_STATUS, STATUS_BAD_TOKEN)

        code.wait("addresses", {Engine.LOAD: 1})
        code.add(*sections.setup)
        sections.arrive(Run(count=ONE, position=ZERO, logits=ZERO))
        code.wait("ids", {Engine.LOAD: 0})
        stop_at_a_bad_token()
        with code.when(below(position, of(count))):
            with code.repeat_while(below(position, of(count))):
                # The argmax is stored at any time in the next step, so it is the logits that end this one.
                *step, logits = sections.step
                assert isinstance(logits, Command)
                code.add(*step, replace(logits, ends_step=True), Fence())
                code.assign(self._position, position + 1)
                code.assign(self._logits, of(self._logits) + header("logits_row_bytes"))
                stop_at_a_bad_token()
            self._store_argmax(code, code.read_picks(Variable("argmax"), Op.PICK))
        code.add(Fence())
        store_status(code, table(_STATUS))
        code.end(DONE_RESPONSE)

    def external_addresses(self, program_bytes: int) -> dict[Buffer, int]:
        return {self.arena: 0}

    def host_layout(self) -> dict[str, dict[str, int]]:
        offsets = {f"image_{word}": ELEMENT_BYTES * HEADER_WORDS.index(word) for word in _HOST_WORDS}
        return {"The offsets of 32-bit words in the image's header, in bytes.": offsets}

    def least_ring(self, panel_words: int) -> int:
        return least_ring_for_rows(self.mac, panel_words * self.mac.rows, STRIP_COLUMNS)

    def finish_build(self, build: Build) -> Build:
        spaces = (Space.SCRATCH, Space.SCALAR, Space.NIBBLES, Space.INT16, Space.UINT16, Space.UINT8)
        return replace(build, spaces=spaces, weight_loader=LoadRows)

    def program_bytes(self, build: Build, instructions: int) -> int:
        return 0

    def with_program(self, build: Build, program: tuple[Instruction, ...]) -> Build:
        build = replace(build, rom=program)
        places = build.scratch_rows, build.activation_lines, build.window_lines, build.table_entries
        counts = (
            build.kept_words,
            build.ring_words,
            self.position_limit + ROW,
            self.shape.sizes.experts,
            self.network.vocabulary,
            self.network.vocabulary * self.network.hidden // ROW * NIBBLE_WORDS * build.reads_nibbles - 1,
        )
        least = FieldWidths(address=max(places).bit_length(), count=max(counts).bit_length(), wide=build.widths.wide)
        return replace(build, widths=fitting_widths(program, least))
