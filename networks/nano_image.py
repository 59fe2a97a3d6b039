"""Reads and writes nano-kpu's memory images."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..hw.core.chip import STATUS_DONE
from ..hw.formats.blocks import Ints, ceil_div
from ..hw.formats.weights import GROUP_SIZES
from ..inputs.errors import InputError
from .nano import ArraySpec, NanoShape, NanoSizes, NanoWorkload

MAGIC, IMAGE_VERSION = 0x4B444143, 1
HEADER_BYTES, ALIGNMENT, SCRATCH_BYTES = 256, 16, 1 << 20
MAX_IMAGE_BYTES, MAX_LAYERS, MAX_EXPERTS, MAX_SIZE = 1 << 26, 32, 4096, 1 << 20

DESCRIPTOR = struct.Struct("<4I")


class RunHeader(NamedTuple):
    """The header's words after the model's sizes."""

    tokens: int
    group: int
    mla_mask: int
    descriptors: int
    descriptor_address: int
    token_address: int
    logits_address: int
    argmax_address: int
    status_address: int
    scratch_address: int
    scratch_bytes: int
    logits_row_bytes: int
    tokens_again: int
    prompt_length: int


HEADER_WORDS = ("magic", "version", *NanoSizes._fields, *RunHeader._fields)


def name_hash(name: str) -> int:
    """The low half of 64-bit FNV-1a."""
    state = 0xCBF29CE484222325
    for byte in name.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state % 2**32


def append_region(image: bytearray, region: bytes, alignment: int = ALIGNMENT) -> int:
    address = len(image)
    image.extend(region.ljust(ceil_div(len(region), alignment) * alignment, b"\0"))
    return address


def append_run(
    image: bytearray, tokens: Sequence[int], prompt_length: int, row_words: int, alignment: int = ALIGNMENT
) -> dict[str, int]:
    """Adds the tokens and room for the outputs. Returns the header's words for them."""
    count = len(tokens)
    return {
        "tokens": count,
        "token_address": append_region(image, struct.pack(f"<{count}I", *tokens), alignment),
        "logits_address": append_region(image, bytes(count * 4 * row_words), alignment),
        "argmax_address": append_region(image, bytes(4 * count), alignment),
        "status_address": append_region(image, bytes(4), alignment),
        "logits_row_bytes": 4 * row_words,
        "tokens_again": count,
        "prompt_length": prompt_length,
    }


def write_image(workload: NanoWorkload) -> bytes:
    shape, image = workload.shape, bytearray(HEADER_BYTES)
    specs = list(shape.arrays())
    table = append_region(image, bytes(len(specs) * DESCRIPTOR.size))
    for index, spec in enumerate(specs):
        address = append_region(image, workload.arrays[spec.name].astype(spec.dtype).tobytes())
        DESCRIPTOR.pack_into(
            image, table + index * DESCRIPTOR.size, name_hash(spec.name), address, spec.size_bytes, spec.inputs
        )
    run = RunHeader(
        **append_run(image, workload.tokens, workload.prompt_length, shape.sizes.vocabulary),
        group=shape.group,
        mla_mask=shape.mla_mask,
        descriptors=len(specs),
        descriptor_address=table,
        scratch_address=append_region(image, bytes(SCRATCH_BYTES)),
        scratch_bytes=SCRATCH_BYTES,
    )
    words = (MAGIC, IMAGE_VERSION, *shape.sizes, *run)
    struct.pack_into(f"<{len(words)}I", image, 0, *words)
    return bytes(image)


def run_header(image: bytes) -> RunHeader:
    """Takes the words on trust, so that it also serves for a bad header."""
    return RunHeader(*struct.unpack_from(f"<{len(HEADER_WORDS)}I", image)[-len(RunHeader._fields) :])


def with_header_word(image: bytes, word: str, value: int) -> bytes:
    address = 4 * HEADER_WORDS.index(word)
    return image[:address] + struct.pack("<I", value) + image[address + 4 :]


def read_header(image: bytes) -> tuple[NanoShape, RunHeader]:
    magic, version, *words = struct.unpack(f"<{HEADER_BYTES // 4}I", _region(image, "header", 0, HEADER_BYTES))
    if magic != MAGIC:
        raise InputError("this is not a nano image: it does not start with the magic word; check the path")
    if version != IMAGE_VERSION:
        raise InputError(f"the image has version {version}, and this kpugen reads {IMAGE_VERSION}; upgrade kpugen")
    split = len(NanoSizes._fields)
    sizes, run = NanoSizes(*words[:split]), RunHeader(*words[split : split + len(RunHeader._fields)])
    limits = {"layers": MAX_LAYERS, "experts": MAX_EXPERTS, "top_k": sizes.experts, "tokens": sizes.max_positions}
    for name, value in (*sizes._asdict().items(), ("tokens", run.tokens)):
        low, high = int(name != "shared_experts"), limits.get(name, MAX_SIZE)
        if not low <= value <= high:
            raise InputError(f"the image's header gives {value} for {name}; it must be {low} to {high}")
    if run.group not in GROUP_SIZES:
        raise InputError(f"the image's header gives a group size of {run.group}; it must be 32, 64 or 128")
    shape = NanoShape(sizes, run.mla_mask, run.group)
    if spec := shape.misfit():
        raise InputError(
            f"{spec.name} has {spec.inputs} inputs; they must be even, and fill whole groups of {run.group}"
        )
    return shape, run


def read_image(image: bytes) -> NanoWorkload:
    shape, run = read_header(image)
    table = DESCRIPTOR.iter_unpack(
        _region(image, "descriptors", run.descriptor_address, run.descriptors * DESCRIPTOR.size)
    )
    arrays = {spec.name: _read_array(image, spec, next(table, None)) for spec in shape.arrays()}
    if run.descriptors != len(arrays):
        raise InputError(
            f"the image has {run.descriptors} arrays, and its header implies {len(arrays)}; write it again"
        )
    _check_regions(image, run, shape.sizes.vocabulary)
    tokens = struct.unpack(f"<{run.tokens}I", _region(image, "tokens", run.token_address, 4 * run.tokens))
    workload = NanoWorkload(shape, arrays, tokens, run.prompt_length)
    if max(workload.prompt) >= shape.sizes.vocabulary:
        raise InputError(f"the image holds token {max(workload.prompt)}; ids must be under {shape.sizes.vocabulary}")
    return workload


def _outputs(run: RunHeader) -> dict[str, range]:
    sizes = {"logits": run.tokens * run.logits_row_bytes, "argmax": 4 * run.tokens, "status": 4}
    return {name: range(start := getattr(run, f"{name}_address"), start + size) for name, size in sizes.items()}


def _check_regions(image: bytes, run: RunHeader, vocabulary: int) -> None:
    """A chip would refuse these, or write over what it still has to read."""
    if run.tokens_again != run.tokens:
        raise InputError(f"the header gives both {run.tokens} and {run.tokens_again} tokens; write the image again")
    if run.logits_row_bytes < 4 * vocabulary or run.logits_row_bytes % (4 * math.gcd(vocabulary, 4)):
        raise InputError(f"a row of {run.logits_row_bytes} bytes does not suit the logits; give {4 * vocabulary}")
    table = range(run.descriptor_address, run.descriptor_address + run.descriptors * DESCRIPTOR.size)
    inputs = {"descriptor": table, "token": range(run.token_address, run.token_address + 4 * run.tokens)}
    for name, region in (inputs | _outputs(run)).items():
        _region(image, name, region.start, len(region))
        if region.start % ALIGNMENT or region.start < HEADER_BYTES:
            raise InputError(f"the {name} address is {region.start}; it must follow the header, on a multiple of 16")
    arrays = (range(at, at + size) for _, at, size, _ in DESCRIPTOR.iter_unpack(image[table.start : table.stop]))
    regions = [*_outputs(run).values(), *inputs.values(), *arrays]
    for index, (name, output) in enumerate(_outputs(run).items()):
        if any(output.start < other.stop and other.start < output.stop for other in regions[index + 1 :]):
            raise InputError(f"the image's {name} region overlaps another; write the image again")


def read_outputs(image: bytes, memory: bytes) -> tuple[Ints, Ints]:
    """The logits and argmaxes that a run of `image` left in `memory`."""
    run, (vocabulary,) = run_header(image), struct.unpack_from("<I", image, 4 * HEADER_WORDS.index("vocabulary"))
    size = (run.tokens, vocabulary)
    logits = np.ndarray(size, "<i4", memory, run.logits_address, (run.logits_row_bytes, 4))
    return logits.astype(np.int64), np.frombuffer(memory, "<u4", run.tokens, run.argmax_address).astype(np.int64)


def with_outputs(image: bytes, logits: ArrayLike, argmaxes: ArrayLike, status: int = STATUS_DONE) -> bytes:
    """Memory as a run leaves it."""
    run, memory = run_header(image), bytearray(image)
    rows = {run.logits_address + at * run.logits_row_bytes: row for at, row in enumerate(np.asarray(logits))}
    for address, words in (rows | {run.argmax_address: argmaxes, run.status_address: status}).items():
        data = np.asarray(words, np.int64).astype("<u4").tobytes()
        memory[address : address + len(data)] = data
    return bytes(memory)


def describe_address(image: bytes, address: int) -> str:
    run = run_header(image)
    regions = _outputs(run)
    if address in regions["logits"]:
        position, offset = divmod(address - run.logits_address, run.logits_row_bytes)
        return f"logit {offset // 4} of position {position}"
    if address in regions["argmax"]:
        return f"the argmax of position {(address - run.argmax_address) // 4}"
    return "the status" if address in regions["status"] else f"the byte at {address}"


def _read_array(image: bytes, spec: ArraySpec, descriptor: tuple[int, ...] | None) -> np.ndarray:
    if descriptor is None or (descriptor[0], descriptor[2]) != (name_hash(spec.name), spec.size_bytes):
        raise InputError(
            f"the image lacks {spec.name} of {spec.size_bytes} bytes, which its header implies; write it again"
        )
    array = np.frombuffer(_region(image, spec.name, descriptor[1], spec.size_bytes), spec.dtype).reshape(spec.shape)
    if spec.name.endswith(".z") and array.max() > 15:
        raise InputError(f"{spec.name} holds a zero point of {array.max()}; they must be 0 to 15")
    return array


def _region(image: bytes, name: str, address: int, size: int) -> bytes:
    if address + size > len(image):
        raise InputError(f"the image ends at byte {len(image):,}, before the end of its {name}; copy it again")
    return image[address : address + size]
