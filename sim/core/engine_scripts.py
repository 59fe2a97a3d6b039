"""Scripts for the control and each engine of a build whose program lies in memory.

Each part gets long scripts, timed and stalled, and many short ones. A register that has lost its reset is mostly put
right by the first command, so only the start of a script can show it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from ...hw.core.build import Build
from ...hw.core.instructions import Engine, Space
from .benches import Script
from .blend import BlendScript
from .control import FollowedProgram
from .control_programs import backlog_program, control_program
from .kda import KdaScript
from .matrix import MatrixScript
from .programs import PACES
from .transfers.loads import LoadScript, random_load
from .transfers.stores import StoreScript, random_store
from .transfers.weights import WeightScript, random_weights
from .vector import random_programs

_SHORT_SCRIPTS = 24
_STALLED_ROUNDS = 4


def control_scripts(build: Build, seed: int) -> list[Script]:
    random = Random(seed)
    programs = [control_program(build, random, 1) for _ in range(_SHORT_SCRIPTS // 2)]
    programs += [control_program(build, random, 400), backlog_program(build, random, 400)]
    return [FollowedProgram(f"program {number}", build, each, 0.8) for number, each in enumerate(programs)]


def engine_scripts(build: Build, engine: Engine, seed: int) -> list[Script]:
    return _MAKERS[engine](build, seed)


def _paced(make: Callable[..., Script], commands: int, build: Build, seed: int) -> list[Script]:
    choices = [{"stalls": at % 2 == 1, "commands": 1} for at in range(_SHORT_SCRIPTS)]
    choices += [pace | {"commands": commands} for pace in (*PACES[:2], *PACES[2:] * _STALLED_ROUNDS)]
    return [make(build, seed * len(choices) + at, **each) for at, each in enumerate(choices)]


def _vector(build: Build, seed: int) -> list[Script]:
    rounds = [1] * (_SHORT_SCRIPTS // 2) + [150]
    return [
        replace(each, name=f"{each.name} {at}")
        for at, commands in enumerate(rounds)
        for each in random_programs(build, seed * len(rounds) + at, commands)
    ]


def _load(build: Build, seed: int) -> list[Script]:
    # The engine holds neither the window nor the table, so the bench may have larger ones.
    roomy, random = replace(build, window_lines=64, table_entries=64), Random(seed)

    def script(name: str, count: int, **options: Any) -> Script:
        spaces = random.choices(build.used_spaces, k=count)
        return LoadScript(name, roomy, [random_load(random, roomy, space) for space in spaces], **options)

    short = [script(f"short {at}", 1, chance=0.8) for at in range(_SHORT_SCRIPTS)]
    return [*short, script("stalls", 24, chance=0.6), script("pace", 8, checks_pace=True)]


def _store(build: Build, seed: int) -> list[Script]:
    random = Random(seed)

    def script(name: str, count: int, *first: Space, **options: Any) -> Script:
        spaces = [*first, *random.choices(build.used_spaces, k=count)]
        return StoreScript(name, build, [random_store(random, build, space) for space in spaces], **options)

    short = [script(f"short {at}", 1, chance=0.8) for at in range(_SHORT_SCRIPTS)]
    # A state word cannot be used in the first cycle, so another space goes first.
    return [*short, script("stalls", 60, chance=0.5), script("pace", 60, Space.SCALAR)]


def _weights(build: Build, seed: int) -> list[Script]:
    random = Random(seed)

    def script(name: str, keeps: list[bool], **options: Any) -> Script:
        return WeightScript(name, build, [random_weights(random, build, keeps=each) for each in keeps], **options)

    short = [script(f"short {at}", [True], checks_pace=True) for at in range(_SHORT_SCRIPTS // 2)]
    short += [script(f"short with stalls {at}", [False], chance=0.7) for at in range(_SHORT_SCRIPTS // 2)]
    return [*short, script("stalls", [False] * 40, chance=0.7), script("full ring", [False] * 8, reads_wait=True)]


_MAKERS = {
    Engine.WEIGHTS: _weights,
    Engine.LOAD: _load,
    Engine.STORE: _store,
    Engine.MATRIX: partial(_paced, MatrixScript, 24),
    Engine.VECTOR: _vector,
    Engine.KDA: partial(_paced, KdaScript, 10),
    Engine.ATTNRES: partial(_paced, BlendScript, 10),
}
