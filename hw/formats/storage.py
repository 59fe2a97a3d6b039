"""How many bytes a weight, a state element or a cached value takes."""

import re
from dataclasses import dataclass

from .mx import MX_BLOCK, SCALE_BITS

WEIGHT_FORMATS = "fp32, bf16, fp16, fp8, mxfp8, mxfp4, nvfp4, int16, int8 or int4"
VALUE_FORMATS = "fp32, bf16, fp16, fp8, mxfp8, mxfp4, nvfp4, or int4 to int128"


@dataclass(frozen=True)
class Storage:
    """`group` elements share `scale_bits` of scale and zero point."""

    name: str
    bits: int
    scale_bits: float = 0
    group: int = 1

    @property
    def bytes_each(self) -> float:
        return (self.bits + self.scale_bits / self.group) / 8


FP32, BF16 = Storage("fp32", 32), Storage("bf16", 16)
MXFP4 = Storage("mxfp4", 4, SCALE_BITS, MX_BLOCK)
NVFP4 = Storage("nvfp4", 4, 8, 16)
_FLOATS = (FP32, BF16, Storage("fp16", 16), Storage("fp8", 8), Storage("mxfp8", 8, SCALE_BITS, MX_BLOCK), MXFP4, NVFP4)
# As a chip stores them: a 16-bit scale for each 128 inputs, and for `int4` a byte of zero point.
_INTEGER_WEIGHTS = (Storage("int16", 16, 16, 128), Storage("int8", 8, 16, 128), Storage("int4", 4, 24, 128))
_VALUES = {each.name: each for each in (*_FLOATS, *(Storage(f"int{bits}", bits) for bits in range(4, 129)))}
_WEIGHTS = {each.name: each for each in (*_FLOATS, *_INTEGER_WEIGHTS)}


def weight_storage(name: str) -> Storage:
    return _find(name, _WEIGHTS)


def value_storage(name: str) -> Storage:
    return _find(name, _VALUES)


def _find(name: str, known: dict[str, Storage]) -> Storage:
    """Looks a format up. It also takes PyTorch's and serving engines' spellings, such as `bfloat16` and `fp8_e4m3`."""
    short = re.sub(r"_?e\dm\d(fn)?$", "", name.strip().lower()).replace("bfloat", "bf").replace("float", "fp")
    if short not in known:
        raise ValueError("is not a known format")
    return known[short]
