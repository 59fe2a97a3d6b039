"""Amaranth generators. Each unit is a `wiring.Component` that any Amaranth design can use."""

from typing import TYPE_CHECKING

from ..toolchain.exports import on_first_use

if TYPE_CHECKING:
    from .attnres.engine import AttnResEngine
    from .kda.core import KdaCore
    from .kda.unit import KdaUnit
    from .mac.array import MacArray

__getattr__, __dir__ = on_first_use(
    __name__,
    {
        "attnres.engine": ("AttnResEngine",),
        "kda.core": ("KdaCore",),
        "kda.unit": ("KdaUnit",),
        "mac.array": ("MacArray",),
    },
)

__all__ = ["AttnResEngine", "KdaCore", "KdaUnit", "MacArray"]
