# amaranth: UnusedElaboratable=no
"""Each engine, with the sizes and ports that a build gives it. A bench may want one only for its ports."""

from typing import Any

from ...hw.core.build import Build
from ...hw.core.instructions import Engine, Space
from ...hw.core.latencies import is_pipelined
from ..common.block import Block
from .blend import BlendEngine
from .kda.engine import KdaEngine
from .matrix.engine import MatrixEngine
from .transfers.load_engine import LoadEngine
from .transfers.store_engine import StoreEngine
from .transfers.weight_engine import WeightEngine
from .vector.engine import VectorEngine
from .vector.params import VectorParams


def engine_block(build: Build, engine: Engine, *, posted_writes: bool = False) -> Block:
    """The `engine` must be one of the build's."""
    mac, floats, widths, passes, spaces = build.mac, build.floats, build.widths, build.cache_passes, build.used_spaces
    port: dict[str, Any] = {"widths": widths, "port_bytes": build.port_bytes, "pipelined": is_pipelined(build.pipeline)}
    transfers = port | {"spaces": spaces, "cache_passes": passes, "kda": build.kda}
    match engine:
        case Engine.WEIGHTS:
            buffer = {"ring_words": build.ring_words, "kept_words": build.kept_words}
            return WeightEngine(loader=build.weight_loader, mac=mac, memory_ports=build.memory_ports, **buffer, **port)
        case Engine.LOAD:
            return LoadEngine(floats=floats, memory_ports=build.memory_ports, **transfers)
        case Engine.STORE:
            return StoreEngine(posted_writes=posted_writes, **transfers)
        case Engine.MATRIX:
            return MatrixEngine(
                mac,
                floats,
                widths,
                activation_lines=build.activation_lines,
                window_lines=build.window_lines,
                cache_passes=passes,
                vector_writes_window=build.vector_writes_window,
                loads_window=Space.CACHE in spaces,
            )
        case Engine.VECTOR:
            return VectorEngine(_vector_params(build))
        case Engine.KDA:
            assert build.kda
            state = {"tokens": build.tokens, "kept_words": build.kept_state_words, "memory_ports": build.memory_ports}
            return KdaEngine(build.kda, floats, widths, has_queues=Space.STATE in spaces, **state)
        case Engine.ATTNRES:
            assert build.attnres
            return BlendEngine(build.attnres, floats, widths, reports_saturations=build.counts_saturations)


def _vector_params(build: Build) -> VectorParams:
    return VectorParams(
        floats=build.floats,
        lanes=build.vector_lanes,
        mac=build.mac,
        mxfp8=build.mxfp8,
        reads_nibbles=build.reads_nibbles,
        cache_passes=build.cache_passes,
        writes_window=build.vector_writes_window,
        reports_saturations=build.counts_saturations,
        widths=build.widths,
        tokens=build.tokens,
        ranks=build.ranks,
        pick_bits=build.pick_bits,
    )
