"""Amaranth generators. Each unit is a `wiring.Component` that any Amaranth design can use."""

from .attnres.engine import AttnResEngine
from .kda.core import KdaCore
from .kda.unit import KdaUnit
from .mac.array import MacArray

__all__ = ["AttnResEngine", "KdaCore", "KdaUnit", "MacArray"]
