"""Runs for the cocotb bench of a chip, with the memory that its exact model leaves."""

import struct
from dataclasses import dataclass, replace

from ...hw.chip import DONE_RESPONSE, STATUS_BAD_HEADER, STATUS_BAD_TOKEN
from ...models.exact.chip import decode_exactly
from ...models.mapping.compiler import Compiled
from ...models.network.nano import seeded_workload
from ...models.network.nano_image import HEADER_WORDS, read_header, with_outputs, write_image
from .memory import MEMORY_TIMINGS, MemoryTiming


@dataclass(frozen=True)
class Run:
    """Memory before and after, and the answer."""

    image: bytes
    expected: bytes
    answer: int = DONE_RESPONSE


@dataclass(frozen=True)
class ChipCase:
    """Runs with no reset between them. If `interrupted`, a reset first cuts one off after its first write."""

    name: str
    runs: tuple[Run, ...] = ()
    timing: MemoryTiming = MEMORY_TIMINGS["timed"]
    interrupted: bool = False


def good_run(compiled: Compiled, seed: int, positions: int, prompt: int = 0, group: int | None = None) -> Run:
    shape = replace(compiled.shape, group=group or compiled.shape.group)
    workload = seeded_workload(seed, min(positions, shape.sizes.max_positions), shape, prompt)
    exact, image = decode_exactly(compiled, [workload]), write_image(workload)
    return Run(image, with_outputs(image, exact.logits[0], exact.argmaxes[0]))


def with_word(image: bytes, address: int, word: int) -> bytes:
    return image[:address] + struct.pack("<I", word) + image[address + 4 :]


def bad_header_run(good: Run, word: str, value: int) -> Run:
    image = with_word(good.image, 4 * HEADER_WORDS.index(word), value)
    return Run(image, with_word(image, read_header(good.image)[1].status_address, STATUS_BAD_HEADER))


def bad_token_run(compiled: Compiled, seed: int, position: int, token: int) -> Run:
    """The positions before the bad id are decoded and written."""
    workload = seeded_workload(seed, position + 1, compiled.shape)
    image = write_image(replace(workload, tokens=(*workload.tokens[:position], token)))
    if not position:
        return Run(image, with_outputs(image, [], [], STATUS_BAD_TOKEN))
    exact = decode_exactly(compiled, [replace(workload, tokens=workload.tokens[:position])])
    return Run(image, with_outputs(image, exact.logits[0], exact.argmaxes[0], STATUS_BAD_TOKEN))


def chip_cases(compiled: Compiled, seed: int) -> list[ChipCase]:
    sizes, one_token = compiled.shape.sizes, good_run(compiled, seed, 1)
    bad_words = {"magic": 0, "hidden": sizes.hidden + 2, "tokens": 0, "group": 96}
    bad_token = bad_token_run(compiled, seed, min(1, sizes.max_positions - 1), sizes.vocabulary)
    other_group = good_run(
        compiled, seed + 2, 2, group=max(compiled.groups, key=lambda group: group != compiled.shape.group)
    )
    return [
        ChipCase("idle_after_reset"),
        ChipCase("prompt_then_greedy", (good_run(compiled, seed + 1, 3, prompt=2),)),
        ChipCase("bad_headers", tuple(bad_header_run(one_token, *each) for each in bad_words.items())),
        ChipCase("bad_token_then_stress", (bad_token, other_group), MEMORY_TIMINGS["slow-stress"]),
        ChipCase("reset_in_mid_run", (good_run(compiled, seed + 3, 2),), MEMORY_TIMINGS["stress"], interrupted=True),
    ]
