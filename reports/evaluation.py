"""A design's quality for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import EvaluateResult
from ..inputs.messages import counted
from .figures import figure, fine_figure
from .tables import table
from .wording import command_words

_SHOWN_LAYERS = 5


def evaluation_parts(result: EvaluateResult) -> Iterator[RenderableType]:
    yield command_words(result.design)
    source = result.text or "text that the float model sampled itself (give --text FILE to score your own)"
    yield f"Scored {result.tokens:,} tokens, in {counted(result.windows, 'window')} of {source}."
    change = result.perplexity / result.float_perplexity - 1
    rows = (
        ("perplexity", f"{fine_figure(result.perplexity)} ({change:+.2%})"),
        ("float perplexity", fine_figure(result.float_perplexity)),
        ("KL divergence from float, nats", figure(result.kl)),
        ("top-1 agreement with float", f"{result.top1_agreement:.2%}"),
        ("bits per dense weight", f"{result.dense_bits_per_weight:.2f}"),
    )
    yield table(("the chip's exact model", ""), rows, numbers=(1,))
    if result.layers:
        rows = ((each.name, figure(each.kl)) for each in result.layers[:_SHOWN_LAYERS])
        yield table(("layers that lose most", "KL from that layer alone, in the first window"), rows, numbers=(1,))
    yield from (f"Warning: {each}" for each in result.warnings)
