"""The code with which a chip checks a nano image's header."""

import math

from ...hw.core.chip import DONE_RESPONSE, STATUS_BAD_HEADER
from ...hw.core.instructions import ELEMENT_BYTES, Load, Space
from ...networks.nano import NanoShape
from ...networks.nano_image import ALIGNMENT, HEADER_BYTES, HEADER_WORDS, IMAGE_VERSION, MAGIC
from ..expressions import Expression, Value, table
from ..program import TABLE, Code, Condition, Fence, below, equal
from .image import STORE_STATUS


def header(word: str) -> Expression:
    return table(HEADER_WORDS.index(word))


def store_status(code: Code, status: Value) -> None:
    code.add(code.command("status", STORE_STATUS, x=header("status_address"), z=status))


def check_header(code: Code, shape: NanoShape, arrays: int, groups: tuple[int, ...], descriptors: Load) -> None:
    """Reads it into the table, and ends the run unless it is one that the chip was built for.

    The load of the `descriptors` starts as soon as they can be trusted, and runs beside the other checks.
    """

    def is_aligned(word: str, size: int) -> Condition:
        """A register wraps, so this product keeps only the bits below `size`."""
        return equal(header(word) * ((1 << code.register_bits) // size), 0)

    load = Load(space=Space.SCALAR, records=len(HEADER_WORDS), record_bytes=ELEMENT_BYTES)
    code.add(code.command("header", load, writes={"table": TABLE}), Fence())
    # With both of these wrong, memory holds no image, and no address in it can be trusted with a status.
    with code.when(~equal(header("magic"), MAGIC)), code.when(~equal(header("version"), IMAGE_VERSION)):
        code.end(STATUS_BAD_HEADER)
    with code.when(~is_aligned("status_address", ELEMENT_BYTES)):
        code.end(STATUS_BAD_HEADER)

    def is_placed(region: str) -> list[Condition]:
        return [is_aligned(f"{region}_address", ALIGNMENT), ~below(header(f"{region}_address"), HEADER_BYTES)]

    def refuse_unless(conditions: list[Condition], options: list[Condition]) -> None:
        with code.unless_all(conditions, options):
            store_status(code, STATUS_BAD_HEADER)
            code.end(DONE_RESPONSE)

    first = [equal(header("magic"), MAGIC), equal(header("version"), IMAGE_VERSION), *is_placed("descriptor")]
    refuse_unless(first, [equal(header("descriptors"), arrays)])
    code.add(code.command("addresses", descriptors, x=header("descriptor_address")))

    tokens, vocabulary = header("tokens"), shape.sizes.vocabulary
    conditions = [
        equal(header(word), value) for word, value in (shape.sizes._asdict() | {"mla_mask": shape.mla_mask}).items()
    ]
    conditions += [equal(tokens, header("tokens_again")), below(tokens - 1, shape.sizes.max_positions)]
    conditions += [~below(header("logits_row_bytes"), ELEMENT_BYTES * vocabulary)]
    conditions += [is_aligned("logits_row_bytes", ELEMENT_BYTES * math.gcd(vocabulary, 4))]
    conditions += [each for region in ("token", "logits", "argmax") for each in is_placed(region)]
    refuse_unless(conditions, [equal(header("group"), group) for group in groups])
