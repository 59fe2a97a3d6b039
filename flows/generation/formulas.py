"""What each unit computes and in what order its beats go, as Markdown for its data sheet."""

from ...hw.params import UnitParams
from ...hw.units.attnres import AttnResParams
from ...hw.units.kda import KdaParams
from ...hw.units.mac import SEGMENT_ROWS, MacParams

# Bits of a mantissa that the roundings of a whole result may cost, on inputs that fill their range.
_LOST_BITS = 5


def function_section(design: UnitParams) -> list[str]:
    """Returns the paragraphs that say what a unit computes. A chip has none."""
    match design:
        case MacParams():
            paragraphs = _mac(design)
        case KdaParams():
            paragraphs = _kda(design)
        case AttnResParams():
            paragraphs = _attnres(design)
        case _:
            return []
    rounding = (
        "A block of results has the least exponent, from -512 to 511, that holds its largest element, and -512 if it "
        "is all zero. One that needs more than 511 saturates, and raises `overflow`. Against the formula in floating "
        f"point, allow a relative RMS error of {tolerance(design):.0e} on random inputs that fill their mantissas."
    )
    return ["## Function", *paragraphs, rounding]


def tolerance(design: MacParams | KdaParams | AttnResParams) -> float:
    if isinstance(design, MacParams):
        return 2.0 ** (_LOST_BITS - design.output_bits)
    bits = min(design.vector_bits, design.state_bits - 4) if isinstance(design, KdaParams) else design.vector_bits
    return 2.0 ** (_LOST_BITS - bits)


def _formula(*lines: str) -> str:
    return "\n".join(["```", *filter(None, lines), "```"])


def _mac(design: MacParams) -> list[str]:
    has_both, nibble = design.has_int4 and design.has_mxfp4, " * 16^nibble" * design.wide_weights
    int4 = f"w[c][r] = (codes[c][r] - zeros[c][s]) * scales[c][s] * 2^exponent{nibble}"
    mxfp4 = f"w[c][r] = E2M1(codes[c][r]) * 2^({'low byte of ' * has_both}scales[c][s] - 127) * 2^exponent{nibble}"
    activation = (
        "E4M3(codes[b][r]) * 2^(scales[b][s] - 127)" if design.has_mxfp8 else "mantissas[b][r] * 2^exponents[b][s]"
    )
    paragraphs = [
        "A beat of `weights` and a beat of `activations` move together, as one tile. The products of successive tiles "
        "are summed, up to and including the one marked `last`, which gives one beat of `results`. For vector `b`, "
        f"column `c`, and row `r` in segment `s = r / {SEGMENT_ROWS}`, rounded down:",
        _formula(
            f"weights:      {int4}{'    if mxfp4 is 0' * has_both}" * design.has_int4,
            f"weights:      {mxfp4}{'    if mxfp4 is 1' * has_both}" * design.has_mxfp4,
            f"activations:  x[b][r] = {activation}",
            "results:      mantissas[b][c] * 2^exponents[b] = sum over the tiles and r of w[c][r] * x[b][r]",
        ),
        "Pad unused rows with zero activations, and unused columns with zero codes and scales.",
    ]
    if design.has_mxfp4:
        paragraphs.append(
            "E2M1's codes 0 to 7 are 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and its codes 8 to 15 their negatives."
        )
    if design.has_mxfp8:
        paragraphs.append("E4M3 is OCP's 8-bit float, with a bias of 7. Its codes 0x7F and 0xFF are NaN.")
    if design.has_nan:
        paragraphs.append(
            "An MX scale of 255 is NaN. A sum that meets a NaN reads as zero, and has its bit of `nan` set."
        )
    if design.wide_weights:
        paragraphs.append(
            "An 8-bit or 16-bit weight takes two or four tiles with the same activations. Each has one nibble of the "
            "codes and of the zero points, and `nibble` says which."
        )
    return paragraphs


def _kda(design: KdaParams) -> list[str]:
    keys, columns, words = design.key_lanes, design.columns, design.words_per_column
    if design.state == "sram":
        protocol = (
            "Commands run in order, and each must be held until it moves. Reset clears every head. A step (`op` 0) "
            "applies the formula to `head` and sends one beat of `outputs`; it stores the new state only if `commit` "
            "is 1. A clear (1) zeroes the head. A save (2) sends the head's words on `state_out`, and a load (3) takes "
            "them from `state_in`. A head past the last reads as cleared, and keeps nothing."
        )
    else:
        protocol = (
            "Each beat of `tokens` must be held until it moves. It takes a head's words from `state_in`, gives the new "
            "ones on `state_out`, and sends one beat of `outputs`. Words of all zeros are a cleared state."
        )
    return [
        f"A head's state is a matrix `S[key][value]` of {design.key_dim} × {design.value_dim}. `q`, `k` and `v` are "
        f"each worth `mantissa * 2^exponent`, and `alpha` and `beta` are worth `code / 2^{design.state_bits}`. For one "
        "token:",
        _formula(
            "S[j][i] = S[j][i] * alpha[j]",
            "u[i]    = beta * (v[i] - sum over j of k[j] * S[j][i])",
            "S[j][i] = S[j][i] + k[j] * u[i]",
            "outputs:  mantissas[i] * 2^exponent = sum over j of q[j] * S[j][i]",
        ),
        protocol,
        f"A head has {design.words_per_head} words. In word `n`, from 0, `mantissas[c][l] * 2^exponents[c]` is "
        f"`S[j][i]` for `j = (n mod {words}) * {keys} + l` and `i = (n / {words}) * {columns} + c`, with the division "
        "rounded down. Lanes past the state's edge are zero. A column has one exponent in all its words, and it may "
        "leave headroom.",
    ]


def _attnres(design: AttnResParams) -> list[str]:
    return [
        f"A mix has 1 to {design.sources} sources `x[n]` of {design.width} values, sent one after another. Each takes "
        f"{design.beats} beats: beat `t` has the values from `t * {design.lanes}` on, and zeros in any spare lanes. A "
        "beat of `queries` moves with each beat of `sources`, so the query is sent again for every source. `last` on a "
        "source's final beat ends the mix. A value is worth `mantissa * 2^exponent`, with the exponent of its beat.",
        _formula(
            f"score[n]  = sum over i of query[i] * x[n][i] / sqrt(mean over i of x[n][i]^2 + {design.eps:g})",
            "weight[n] = exp(score[n]) / sum over m of exp(score[m])",
            "results:    value i = sum over n of weight[n] * x[n][i]",
        ),
        f"The result takes {design.beats} beats in the same order, and the final one has `last`. A mix that reaches "
        f"{design.sources} sources without `last` ends there, and raises `overflow`, as does a score beyond ±363,000.",
    ]
