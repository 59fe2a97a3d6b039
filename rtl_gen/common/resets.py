"""Blocks with a reset of their own."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, ResetSignal

from .block import AnyBlock


def place_with_reset(m: Module, name: str, block: AnyBlock, reset: Any, *, domain: str) -> AnyBlock:
    """Adds a block that runs on `m`'s clock and is held in reset while `reset` is high."""
    m.domains += ClockDomain(domain, local=True)
    m.submodules[name] = DomainRenamer(domain)(block)
    m.d.comb += [ClockSignal(domain).eq(ClockSignal()), ResetSignal(domain).eq(reset)]
    return block
