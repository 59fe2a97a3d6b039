"""A checkpoint as an image that is written for its chip: the program, the tensors, and then the host's arena."""

from contextlib import AbstractContextManager
from dataclasses import replace

from ...hw.core.build import PROGRAM_LINE, Build
from ...hw.core.chip import ChipParams
from ...hw.core.encoding import FieldWidths
from ...hw.core.instructions import ELEMENT_BYTES, ROW, Format, Instruction, Load, LoadWeights, Space
from ...hw.core.scratchpad import row_stride, scratch_ports
from ...hw.core.weight_words import PanelLayout, least_ring_for_weights
from ...hw.formats.blocks import ceil_div, ceil_log2, round_up
from ...hw.formats.weights import CODE_BITS
from ...inputs.errors import InputError
from ...networks.description import Network
from ...networks.quantizers.grids import SCALE_POINT_PAST_BITS
from ...networks.quantizers.matrices import WeightFormats
from ..expressions import Expression, table
from ..graph import Parameter, Turns, Weights
from ..layers.functions import Conventions
from ..program import Buffer, Code, Command, Memory, Span
from .image import Block, Image, Region, Run, Sections
from .record_loop import RecordLoop
from .records import CAPACITY_STEP, FIRST_RECORD, RUN_WORDS, SATURATIONS, STEP_WORDS, Mode, RecordFormat

REGIONS = ("small tensors", "embedding", "rotary angles", "dense matrices", "routed experts")
_PROGRAM_LINES, _COUNT_BITS, _PAGE_NUMBER_BITS = 16, 24, 24
# Beyond the sequences' state and cache, the arena's pages reach this far, for logits and records.
_OUTPUT_BYTES = 1 << 31


def _no_offset(name: str) -> float:
    return 0.0


class CheckpointImage(Image):
    """`packed_experts` says that the routed experts are MXFP4. The tensors start at `data_address`, or later."""

    has_contexts = True
    has_rom = False
    loads_heads = True
    longest_sum = 4096

    def __init__(self, params: ChipParams, network: Network, *, packed_experts: bool, data_address: int = 0) -> None:
        self.params, self._data_address = params, data_address
        self.formats = WeightFormats.of(params, packed_experts=packed_experts)
        self.position_limit = network.max_positions
        self.network = replace(network, max_positions=min(network.max_positions, params.cache_positions))
        self.conventions = Conventions(_no_offset, transposes=True, mxfp8=params.expert_activations == "mxfp8")
        self.mac = params.mac.replace(weights="both", wide_weights=True)
        self.logits_bytes = round_up(ELEMENT_BYTES * (network.vocabulary + 1), params.port_bytes)
        self.embedding_bytes = round_up(ELEMENT_BYTES * network.hidden, params.port_bytes)
        self.logs = table(STEP_WORDS.index("logs"))
        self.begin(0, 0, 0)

    def begin(self, state_bytes: int, entry_bytes: int, log_bytes: int) -> None:
        params, context_bytes = self.params, state_bytes + entry_bytes * self.network.max_positions
        self._sizes = {"state_bytes": state_bytes, "cache_bytes_per_position": entry_bytes, "log_bytes": log_bytes}
        self._context_bytes = context_bytes
        reach = 4 * params.step_sequences * context_bytes + _OUTPUT_BYTES
        page_bytes = max(params.port_bytes, 1 << ceil_log2(reach) >> _PAGE_NUMBER_BITS)
        self.records = RecordFormat(params.step_tokens, min(params.step_tokens, params.step_sequences), page_bytes)
        self._loop = RecordLoop(
            params, self.records, self.network.vocabulary, logits_bytes=self.logits_bytes, log_bytes=log_bytes
        )
        self.step_tokens, self.table_entries = self._loop.step_tokens, self._loop.table_entries
        self.embedding = Buffer("emb", Memory.EXTERNAL, self.embedding_bytes * self.network.vocabulary)
        self.blocks, self.parameters = dict[Block, Buffer](), dict[Parameter, Buffer]()
        self.turns = dict[Turns, Buffer]()

    def format_of(self, weights: Weights) -> Format:
        role = self.network.role_of(weights.name.format(0))
        return Format[self.formats.format_of(role.part).upper()]

    def scale_point(self, weights: Weights) -> int:
        """The point is fixed, so that compiling needs no weights. It allows weights up to ±30."""
        form = self.format_of(weights)
        return 0 if form == Format.MXFP4 else form.passes * CODE_BITS + SCALE_POINT_PAST_BITS

    def panel_layout(self, block: Block) -> PanelLayout:
        form = self.format_of(block.weights)
        words = ceil_div(len(block.inputs), self.mac.rows) * form.passes
        return PanelLayout(self.mac, form, 0 if form == Format.MXFP4 else ceil_log2(self.formats.group // ROW), words)

    def block_bytes(self, block: Block) -> int:
        return round_up(block.panels(self.mac) * self.panel_layout(block).size_bytes, self.params.port_bytes)

    def load_block(self, code: Code, block: Block, expert: Expression, *, keeps: bool) -> Command:
        layout, size, name = self.panel_layout(block), self.block_bytes(block), block.weights.name
        buffer = self.blocks.setdefault(block, Buffer(name, Memory.EXTERNAL, size * block.weights.experts))
        load = LoadWeights(
            offset=0,
            format=layout.format,
            group_order=layout.group_order,
            panels=block.panels(self.mac),
            panel_words=layout.words,
            keeps=keeps,
        )
        return code.command(name, load, reads={"offset": buffer.span()}, x=expert * size)

    def load_parameter(self, code: Code, node: Parameter, rows: Span) -> None:
        tensor = node.result
        unused = -tensor.width % ROW
        size = ELEMENT_BYTES * ((rows.stop - rows.start) * ROW - unused)
        buffer = self.parameters.setdefault(node, Buffer(tensor.name, Memory.EXTERNAL, size))
        load = Load(space=Space.SCRATCH, record_bytes=size, step=1)
        code.add(code.command(tensor.name, load, reads={"offset": buffer.span()}, writes={"address": rows}))

    def embed(self, code: Code, rows: Span, *, keeps: bool) -> None:
        tokens = self.params.step_tokens
        step = row_stride(tokens, scratch_ports(tokens, self.params.memories_ports, self.params.pipeline))
        load = Load(space=Space.SCRATCH, record_bytes=ELEMENT_BYTES * self.network.hidden, step=step)
        with code.count("token", self.step_tokens) as token:
            reads, offset = {"offset": self.embedding.span()}, self._loop.id_of(token) * self.embedding_bytes
            code.add(code.command("emb", load, reads=reads, writes={"address": rows}, x=offset, z=token))

    def table_of(self, node: Turns, row_bytes: int) -> Buffer:
        self.turns[node] = Buffer(node.result.name, Memory.EXTERNAL, row_bytes * self.network.max_positions)
        return self.turns[node]

    def each_run(self, code: Code) -> AbstractContextManager[Run]:
        return self._loop.each_run(code)

    def frame(self, code: Code, sections: Sections) -> None:
        self._loop.write(code, sections)

    def external_addresses(self, program_bytes: int) -> dict[Buffer, int]:
        matrices = [
            [each for block, each in self.blocks.items() if (block.weights.experts > 1) == routed]
            for routed in (False, True)
        ]
        addresses, regions = dict[Buffer, int](), [Region("program", 0, program_bytes)]
        end = round_up(max(program_bytes, self._data_address), self.params.port_bytes)
        vectors = self.parameters.values(), [self.embedding], self.turns.values()
        for name, buffers in zip(REGIONS, (*vectors, *matrices), strict=True):
            start = end
            for buffer in buffers:
                addresses[buffer], end = end, round_up(end + buffer.size, self.params.port_bytes)
            regions.append(Region(name, start, end - start))
        self.regions = tuple(region for region in regions if region.bytes)
        self.check_addresses(end + self._context_bytes)
        return addresses | {self.arena: end}

    def check_addresses(self, end: int) -> None:
        if (bits := end.bit_length()) > self.params.port_address_bits:
            raise InputError(f"the model takes {end:,} bytes of memory; raise port.address_bits to {bits}")

    def check_arena(self, size: int) -> None:
        if size > (reach := self.records.page_bytes << _PAGE_NUMBER_BITS):
            raise InputError(
                f"the sequences take {size:,} bytes of memory, and this chip reaches {reach:,}; "
                "give fewer or shorter ones in a run"
            )

    def host_layout(self) -> dict[str, dict[str, int]]:
        records, params, words = self.records, self.params, {name: at for at, name in enumerate(STEP_WORDS)}
        words |= {"ids": records.first_id, "bytes": records.words}
        words |= {f"run_{name}": records.first_run + at * records.runs for at, name in enumerate(RUN_WORDS)}
        sizes = {"page_bytes": records.page_bytes, "logits_row_bytes": self.logits_bytes, **self._sizes}
        sizes["cache_overrun_bytes"] = ELEMENT_BYTES * round_up(
            max(self.network.max_positions, params.cache_window), ROW
        )
        return {
            "The most tokens in a step, the most runs of them, and the sequences that have a slot.": {
                "step_tokens": records.tokens,
                "step_runs": records.runs,
                "slots": params.step_sequences,
            },
            "The arena's offset in the image, and the offsets of its first words in it, in bytes.": {
                "image_arena": round_up(self.regions[-1].end, params.port_bytes),
                "image_status": 0,
                "image_saturations": SATURATIONS,
                "image_first_record": FIRST_RECORD,
            },
            "What a sequence takes in the arena. Each part starts on a page, and reads may overrun the cache.": {
                f"image_{name}": size for name, size in sizes.items()
            },
            "A cache's capacity is a multiple of this.": {"capacity_step": CAPACITY_STEP},
            "The offsets of a record's 32-bit words, in bytes. The ids and each word of the runs are arrays.": {
                f"record_{name}": ELEMENT_BYTES * at for name, at in words.items()
            },
            "A record's modes.": {f"mode_{mode.name}": mode.value for mode in Mode},
        }

    def least_ring(self, panel_words: int) -> int:
        held = 2 * panel_words if self.params.step_tokens > self.mac.batch else 1
        return least_ring_for_weights(self.mac, self.params.port_bytes, held)

    def finish_build(self, build: Build) -> Build:
        places = build.scratch_rows, build.activation_lines, build.window_lines, build.table_entries
        widths = FieldWidths(address=max(places).bit_length(), count=_COUNT_BITS, wide=self.params.port_address_bits)
        spaces = (Space.SCRATCH, Space.CACHE, Space.SCALAR, *[Space.STATE] * bool(build.kda))
        return replace(build, widths=widths, spaces=spaces, program_lines=_PROGRAM_LINES)

    def program_bytes(self, build: Build, instructions: int) -> int:
        """The sequencer reads ahead, so spare lines follow the program."""
        return (round_up(instructions + 1, PROGRAM_LINE) + build.program_lines * PROGRAM_LINE) * build.instruction_bytes

    def with_program(self, build: Build, program: tuple[Instruction, ...]) -> Build:
        return build
