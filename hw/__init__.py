"""What a design is: parameter objects, number formats, presets and technology data."""

from .attnres import AttnResParams
from .chip import ChipParams
from .designs import load_design
from .devices import DeviceParams
from .errors import InputError, ToolError
from .kda import KdaOp, KdaParams
from .mac import MacParams

__all__ = [
    "AttnResParams",
    "ChipParams",
    "DeviceParams",
    "InputError",
    "KdaOp",
    "KdaParams",
    "MacParams",
    "ToolError",
    "load_design",
]
