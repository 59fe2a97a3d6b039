"""Reads and writes nano-kpu's memory images."""

import struct
from typing import NamedTuple

import numpy as np

from ...hw.blocks import ceil_div
from ...hw.errors import InputError
from ...hw.weights import GROUP_SIZES
from .nano import ArraySpec, NanoShape, NanoSizes, NanoWorkload

MAGIC, IMAGE_VERSION = 0x4B444143, 1
HEADER_BYTES, ALIGNMENT, SCRATCH_BYTES = 256, 16, 1 << 20
MAX_LAYERS, MAX_EXPERTS, MAX_SIZE = 32, 4096, 1 << 20

_DESCRIPTOR = struct.Struct("<4I")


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


def name_hash(name: str) -> int:
    """The low half of 64-bit FNV-1a."""
    state = 0xCBF29CE484222325
    for byte in name.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state % 2**32


def write_image(workload: NanoWorkload) -> bytes:
    shape, count = workload.shape, len(workload.tokens)
    specs, image = list(shape.arrays()), bytearray(HEADER_BYTES)

    def append(region: bytes) -> int:
        address = len(image)
        image.extend(region.ljust(ceil_div(len(region), ALIGNMENT) * ALIGNMENT, b"\0"))
        return address

    table = append(bytes(len(specs) * _DESCRIPTOR.size))
    for index, spec in enumerate(specs):
        address = append(workload.arrays[spec.name].astype(spec.dtype).tobytes())
        _DESCRIPTOR.pack_into(
            image, table + index * _DESCRIPTOR.size, name_hash(spec.name), address, spec.size_bytes, spec.inputs
        )
    row_bytes = 4 * shape.sizes.vocabulary
    run = RunHeader(
        tokens=count,
        group=shape.group,
        mla_mask=shape.mla_mask,
        descriptors=len(specs),
        descriptor_address=table,
        token_address=append(struct.pack(f"<{count}I", *workload.tokens)),
        logits_address=append(bytes(count * row_bytes)),
        argmax_address=append(bytes(4 * count)),
        status_address=append(bytes(4)),
        scratch_address=append(bytes(SCRATCH_BYTES)),
        scratch_bytes=SCRATCH_BYTES,
        logits_row_bytes=row_bytes,
        tokens_again=count,
        prompt_length=workload.prompt_length,
    )
    words = (MAGIC, IMAGE_VERSION, *shape.sizes, *run)
    struct.pack_into(f"<{len(words)}I", image, 0, *words)
    return bytes(image)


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
    return NanoShape(sizes, run.mla_mask, run.group), run


def read_image(image: bytes) -> NanoWorkload:
    shape, run = read_header(image)
    table = _DESCRIPTOR.iter_unpack(
        _region(image, "descriptors", run.descriptor_address, run.descriptors * _DESCRIPTOR.size)
    )
    arrays = {spec.name: _read_array(image, spec, next(table, None), shape.group) for spec in shape.arrays()}
    tokens = struct.unpack(f"<{run.tokens}I", _region(image, "tokens", run.token_address, 4 * run.tokens))
    workload = NanoWorkload(shape, arrays, tokens, run.prompt_length)
    if max(workload.prompt) >= shape.sizes.vocabulary:
        raise InputError(f"the image holds token {max(workload.prompt)}; ids must be under {shape.sizes.vocabulary}")
    return workload


def _read_array(image: bytes, spec: ArraySpec, descriptor: tuple[int, ...] | None, group: int) -> np.ndarray:
    if spec.inputs % 2 or (spec.inputs > group and spec.inputs % group):
        raise InputError(f"{spec.name} has {spec.inputs} inputs; they must be even, and fill whole groups of {group}")
    if descriptor is None or (descriptor[0], descriptor[2]) != (name_hash(spec.name), spec.size_bytes):
        raise InputError(
            f"the image lacks {spec.name} of {spec.size_bytes} bytes, which its header implies; write it again"
        )
    return np.frombuffer(_region(image, spec.name, descriptor[1], spec.size_bytes), spec.dtype).reshape(spec.shape)


def _region(image: bytes, name: str, address: int, size: int) -> bytes:
    if address + size > len(image):
        raise InputError(f"the image ends at byte {len(image):,}, before the end of its {name}; copy it again")
    return image[address : address + size]
