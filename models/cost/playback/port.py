"""The memory port and the queues behind it as flows of steady rate, which change only when something starts or ends.

A read is placed when its data comes, so a flow of reads starts a latency after it is asked for.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

_LITTLE = 1e-7


@dataclass(eq=False, slots=True)
class Pipe:
    """Words that have come and are not yet used. Room is reserved when they are asked for."""

    capacity: float
    level: float = 0.0


@dataclass(eq=False, slots=True)
class Flow:
    """It moves `words` from `start` on, at most `rate` in a cycle, and each takes `beats` of the port.

    It may fill a pipe or drain one. `starved` counts the cycles that it lost for want of words or of the port.
    """

    start: float
    words: float
    rate: float
    beats: float
    done: Callable[[float], None]
    fills: Pipe | None = None
    drains: Pipe | None = None
    writes: bool = False
    starved: float = 0.0
    pace: float = 0.0


@dataclass
class Port:
    """Each of `clients` takes its flows in order, and has the port before the clients that follow it."""

    clients: list[deque[Flow]]
    rate: float
    latency: float
    now: float = 0.0
    moved: list[float] = field(default_factory=lambda: [0.0, 0.0])

    def run_until_one_ends(self) -> bool:
        """False if none ever will."""
        while True:
            heads = [each[0] for each in self.clients if each]
            active = [flow for flow in heads if flow.start <= self.now + _LITTLE]
            span = min((flow.start - self.now for flow in heads if flow not in active), default=math.inf)
            span = min(
                span, self._set_paces(active), *(flow.words / flow.pace for flow in active if flow.pace > 0), math.inf
            )
            if span == math.inf:
                return False
            self.now += span
            for flow in active:
                self._move(flow, span)
            ended = [each.popleft() for each in self.clients if each and each[0].words <= _LITTLE and each[0] in active]
            for flow in ended:
                flow.done(self.now)
            if ended:
                return True

    def _move(self, flow: Flow, span: float) -> None:
        words = flow.pace * span
        flow.words -= words
        flow.starved += span - words / flow.rate
        self.moved[flow.writes] += words * flow.beats
        if flow.fills:
            flow.fills.level += words
        elif flow.drains:
            flow.drains.level -= words

    def _set_paces(self, active: list[Flow]) -> float:
        """Returns how long it is until a pipe is full or empty."""
        free, span, drains = self.rate, math.inf, {flow.drains: flow for flow in active if flow.drains}
        for flow in active:
            if flow.drains and flow.drains not in drains:
                continue
            pipe = flow.fills or flow.drains
            if pipe is None:
                flow.pace = min(flow.rate, free / flow.beats) if flow.beats else flow.rate
                free -= flow.pace * flow.beats
                continue
            source, sink = flow if flow.fills else None, drains.pop(pipe, None)
            free, until = self._share(pipe, source, sink, free)
            span = min(span, until)
        return span

    def _share(self, pipe: Pipe, source: Flow | None, sink: Flow | None, free: float) -> tuple[float, float]:
        cost_in, cost_out = source.beats if source else 0.0, sink.beats if sink else 0.0
        inflow = min(source.rate, free / cost_in) if source else 0.0
        outflow = min(sink.rate, pipe.capacity / self.latency) if sink else 0.0
        # Room that was freed less than a latency ago cannot have been filled again.
        ceiling = max(0.0, pipe.capacity - outflow * self.latency)
        is_full, is_empty = pipe.level >= ceiling - _LITTLE, pipe.level <= _LITTLE
        if pipe.level > ceiling + _LITTLE:
            inflow, outflow = 0.0, sink.rate if sink else 0.0
        elif is_full and source:
            inflow = min(inflow, outflow, free / (cost_in + cost_out))
        if cost_out:
            outflow = min(outflow, max(0.0, free - inflow * cost_in) / cost_out)
        outflow = min(outflow, inflow) if is_empty else outflow
        for flow, pace in ((source, inflow), (sink, outflow)):
            if flow:
                flow.pace = pace
        rise = inflow - outflow
        aim = ceiling if rise > 0 or pipe.level > ceiling + _LITTLE else 0.0
        until = (aim - pipe.level) / rise if abs(rise) > _LITTLE else math.inf
        return max(0.0, free - inflow * cost_in - outflow * cost_out), until if until > 0 else math.inf
