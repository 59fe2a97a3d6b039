"""Reads the sequences in an image that was written for a checkpoint's chip, by this release or by an earlier one."""

import struct
from collections import defaultdict
from pathlib import Path

from ...compiler.images.checkpoint import CheckpointImage
from ...compiler.images.job import Request
from ...compiler.images.records import FIRST_RECORD
from ...compiler.pipeline import Compiled
from ...hw.core.build import IMAGE_MAGIC, IMAGE_VERSION
from ...hw.core.chip import MAX_POSITIONS
from ...inputs.errors import InputError
from ...networks.nano_image import HEADER_BYTES, HEADER_WORDS

# Version 1 had a nano image's header, under this magic word.
_FIRST_MAGIC = 0x4B505547
_MOST_RECORD_BYTES = 1 << 28


def _read(path: Path, address: int, size: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"there is no file {path}; give one that `kpugen compile --write-image` wrote")
        with path.open("rb") as file:
            file.seek(address)
            return file.read(size)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None


def requests_in(path: Path, compiled: Compiled) -> tuple[Request, ...]:
    """Returns the sequences in an image. Its weights are not read, since they come from the model."""
    head = _read(path, 0, HEADER_BYTES).ljust(HEADER_BYTES, b"\0")
    words = dict(zip(HEADER_WORDS, struct.unpack_from(f"<{len(HEADER_WORDS)}I", head), strict=True))
    if (words["magic"], words["version"]) == (_FIRST_MAGIC, 1):
        requests = _in_version_1(path, words, compiled)
    elif not head.startswith(IMAGE_MAGIC):
        raise InputError(f"{path} is not a checkpoint's image; give one that `kpugen compile --write-image` wrote")
    elif words["version"] != IMAGE_VERSION:
        raise InputError(
            f"{path} has version {words['version']}, and this kpugen reads {IMAGE_VERSION}; upgrade kpugen"
        )
    elif _read(path, 0, len(compiled.program_bytes)) != compiled.program_bytes:
        raise InputError(f"{path} was compiled for another build or model; give the design that it was written with")
    else:
        requests = _in_records(path, compiled)
    vocabulary = compiled.image.network.vocabulary
    if not requests or any(not each.prompt or max(each.prompt) >= vocabulary for each in requests):
        raise InputError(f"the tokens in {path} are missing or damaged; copy it again")
    return requests


def _in_version_1(path: Path, words: dict[str, int], compiled: Compiled) -> tuple[Request, ...]:
    network = compiled.image.network
    if (words["hidden"], words["vocabulary"]) != (network.hidden, network.vocabulary):
        sizes = f"{words['hidden']:,} hidden channels and {words['vocabulary']:,} words"
        raise InputError(f"{path} is for a model of {sizes}; give the model= that it was written with")
    count = min(words["tokens"], MAX_POSITIONS)
    if len(ids := _read(path, words["token_address"], 4 * count)) < 4 * count:
        return ()
    prompt = struct.unpack(f"<{count}I", ids)[: words["prompt_length"] or None]
    return (Request(prompt, count - len(prompt)),)


def _in_records(path: Path, compiled: Compiled) -> tuple[Request, ...]:
    image = compiled.image
    assert isinstance(image, CheckpointImage)
    prompts, generated = defaultdict[int, tuple[int, ...]](tuple), defaultdict[int, int](int)
    content = _read(path, compiled.addresses[image.arena] + FIRST_RECORD, _MOST_RECORD_BYTES)
    for run, ids in image.records.runs_in(content):
        prompts[run["logits"]] += () if run["feeds"] else ids
        generated[run["logits"]] += run["feeds"] != 0
    return tuple(Request(prompts[page], generated[page]) for page in sorted(prompts))
