"""A model's sizes, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows.systems.inspection import InspectResult
from ..inputs.messages import counted
from .figures import scaled
from .tables import table


def inspect_parts(result: InspectResult) -> Iterator[RenderableType]:
    counts, operations = result.parameters, result.operations_per_token
    kinds = f" ({result.recurrent_layers} recurrent, {result.attention_layers} with a cache)"
    yield f"{result.model}: {counted(result.layers, 'layer')}{kinds}, counted from its sizes"
    rows = [
        (
            part.name,
            part.formats[0],
            part.parameters,
            part.stored_bytes,
            part.bytes_per_token,
            part.operations_per_token,
        )
        for part in result.parts
    ]
    rows.append(("text model", "", counts.text, result.weight_bytes, result.weight_bytes_per_token, operations.weights))
    if counts.vision:
        rows.append(("vision encoder", "bf16", counts.vision, result.vision_bytes, 0, 0))
    yield table(
        ("part", "format", "parameters", "stored", "read per\ntoken", "operations\nper token"),
        ((*row[:2], scaled(row[2]), scaled(row[3], "B"), scaled(row[4], "B"), scaled(row[5])) for row in rows),
        numbers=range(2, 6),
    )
    yield f"Parameters: {counts.text:,}, of which {counts.active:,} are active for a token"
    yield f"Weights: {result.weight_bytes:,} bytes, of which a token reads {result.weight_bytes_per_token:,}"
    if result.batch > 1:
        touched = (
            f", and touches {result.distinct_experts:,.1f} of a layer's experts" if result.distinct_experts else ""
        )
        yield f"A batch of {result.batch:,} reads {scaled(result.weight_bytes_per_step, 'B')}{touched}"
    if result.state_elements:
        yield (
            f"State: {result.state_elements:,} elements ({scaled(result.state_bytes, 'B')} in {result.state_format}) "
            f"and {result.history_elements:,} of convolution history, at any context"
        )
    windows = f", and {result.window_cache_elements:,} in sliding windows" if result.window_cache_elements else ""
    yield (
        f"Cache: {result.cache_elements_per_token:,} elements per token ({result.cache_bytes_per_token:,} bytes in "
        f"{result.cache_format}){windows}; {scaled(result.cache_bytes, 'B')} at a context of {result.context:,}"
    )
    yield (
        f"Operations per token there: {scaled(operations.weights)} on weights + {scaled(operations.state)} on state + "
        f"{scaled(operations.attention)} in attention = {scaled(operations.total)}"
    )
