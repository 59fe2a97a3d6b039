"""What a design is: parameter objects, number formats, presets and technology data."""

from ..inputs.errors import InputError, ToolError
from .core.chip import ChipParams
from .designs import load_design
from .technology.devices import DeviceParams
from .units.attnres import AttnResParams
from .units.kda import KdaOp, KdaParams
from .units.mac import MacParams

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
