"""The exact models against float64."""

from functools import partial

import numpy as np

from kpugen.flows.accuracy import SLOWEST_DECAY, kda_errors, measure_accuracy
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import KdaParams, load_design
from kpugen.toolchain.cache import cached, digest, source_digest

from .pages import progress, publish

DESIGNS = (
    "mac wide_weights=true",
    "mac activations=mxfp8",
    "kda",
    "kda key_dim=128 value_dim=128",
    "attnres",
    "attnres width=7168",
)
ACCURACY_LIMIT, DRIFT_LIMIT, DRIFT_TOKENS = 1e-4, 1e-3, 100_000


def accuracy() -> bool:
    found = {words: measure_accuracy(load_design(*words.split())) for words in DESIGNS}
    header = ["design", *(f"2^{row.scale_power}{', outliers' * row.outliers}" for row in found[DESIGNS[0]])]
    publish(
        "accuracy",
        markdown_table(
            header, ([f"`{words}`", *(f"{row.error:.1e}" for row in rows)] for words, rows in found.items())
        ),
    )
    return all(row.error <= ACCURACY_LIMIT for rows in found.values() for row in rows)


def drift() -> bool:
    """Each run is cached, so a rerun resumes."""
    rows, worst = [], 0.0
    # Columns do not affect each other, so 8 of a K3 head's 128 show as much as all would.
    for params in (KdaParams(), KdaParams(key_dim=128, value_dim=8)):
        decays = {
            "all 0.9999": np.full(params.key_dim, SLOWEST_DECAY),
            "0.9 to 0.9999": 1 - np.geomspace(0.1, 1 - SLOWEST_DECAY, params.key_dim),
        }
        for label, alpha in decays.items():
            for most_beta in (1, 0.02):
                progress(f"{DRIFT_TOKENS:,} tokens of {params.size_label}, decays {label}, beta up to {most_beta}")
                key = digest(
                    str(params),
                    alpha.tolist(),
                    most_beta,
                    DRIFT_TOKENS,
                    source_digest("hw", "networks", "compiler", "models", "flows"),
                )
                run = partial(
                    kda_errors, params, np.random.default_rng(0), DRIFT_TOKENS, alpha=alpha, most_beta=most_beta
                )
                errors = cached("drift", key, tuple[float, float], run)
                rows.append(
                    (f"{params.key_dim} × {params.value_dim}", label, most_beta, *(f"{error:.1e}" for error in errors))
                )
                worst = max(worst, *errors)
    publish(
        "drift",
        markdown_table(
            ("key × value", "decays", "beta up to", "error of the last 64 outputs", "error of the state"), rows
        ),
    )
    return worst <= DRIFT_LIMIT
