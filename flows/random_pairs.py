"""A seed's network, a chip for it and the runs that it makes, for finding faults that chosen cases miss."""

from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

from ..hw.core.chip import MATRIX_KINDS, WIDEST_AXI_BITS, ChipParams
from ..hw.designs import load_design
from ..hw.formats.mx import FP8
from ..networks.checkpoint_writer import checkpoint_files
from ..networks.description import Network
from ..networks.k3_workload import seeded_k3
from ..networks.layers.kda import Kda
from ..networks.nano import NanoShape, seeded_workload
from ..networks.nano_image import write_image
from ..networks.quantizers.matrices import FORMATS
from ..networks.random_networks import MOST_POSITIONS, random_kimi, random_llama, random_nano
from ..toolchain.files import write_files
from .checks import load_chip
from .runs.decoding import RunResult, run

# Seeds take these in turn.
FAMILIES = ("Kimi", "nano", "Kimi", "Llama", "Kimi")
# An array of more multiply-adds takes too long to build.
_LARGEST_ARRAY = 2048


@dataclass(frozen=True)
class Trial:
    """One run. Its sequence may follow some tokens `before`, which the exact model saves as a prefix.

    With `drafts`, the first so many are the tokens that the chip would generate, and the others are not.
    """

    prompts: tuple[tuple[int, ...], ...]
    generate: int
    temperature: float = 0.0
    before: tuple[int, ...] = ()
    drafts: int = 0
    right_drafts: int = 0


@dataclass(frozen=True, kw_only=True)
class Pair:
    """With a `host`, the chip is built for that larger network, and runs the model as another checkpoint."""

    seed: int
    model: Network | NanoShape
    packed_experts: bool = False
    host: Network | None = None
    choices: dict[str, Any]
    trials: tuple[Trial, ...]

    @property
    def family(self) -> str:
        return FAMILIES[self.seed % len(FAMILIES)]

    @property
    def refused_key(self) -> str | None:
        """The key that an error must name, if the choices break a rule of the manual. No other error is a refusal."""
        choices = self.choices
        if choices["bus"] == "axi" and choices["port.bits"] > WIDEST_AXI_BITS:
            return "port.bits"
        is_narrow = int(choices["mac.activations"].removeprefix("int")) < FP8.integer_bits
        return "mac.activations" if is_narrow and choices.get("expert_activations") == "mxfp8" else None

    def write(self, folder: Path) -> ChipParams:
        """Writes the model's files, with seeded weights, and loads the design as a user would."""
        if isinstance(self.model, NanoShape):
            write_files(folder, {"model": write_image(seeded_workload(self.seed, 1, self.model))})
        for name, network in (("model", self.model), ("host", self.host)):
            if isinstance(network, Network):
                (folder / name).mkdir()
                weights = seeded_k3(network, self.seed, 0, packed_experts=self.packed_experts)
                write_files(folder / name, checkpoint_files(network, weights.tensors))
        model = folder / ("host" if self.host else "model")
        design = load_design("chip", f"model={model}", *(f"{key}={value}" for key, value in self.choices.items()))
        return load_chip(design, "runs a network")

    def guest(self, design: ChipParams) -> Path | None:
        return Path(design.model).with_name("model") if self.host else None

    def run(self, design: ChipParams, trial: Trial, **options: Any) -> RunResult:
        """The design is the one that was written. The options are those of `flows.run`."""
        shared: dict[str, Any] = {"checkpoint": self.guest(design), "seed": self.seed}
        if trial.before:
            prefix = Path(design.model).with_name("prefix")
            run(design, tokens=trial.before, save=prefix, engine="exact", **shared)
            shared["resume"] = prefix
        if trial.drafts:
            greedy = run(design, tokens=trial.prompts, generate=trial.drafts, engine="exact", **shared)
            words, own = greedy.logits.shape[1], enumerate(greedy.inputs[-trial.drafts :])
            shared["drafts"] = [(token + (at >= trial.right_drafts)) % words for at, token in own]
        return run(
            design, tokens=trial.prompts, generate=trial.generate, temperature=trial.temperature, **shared, **options
        )


def draw_pair(seed: int) -> Pair:
    rng, family = Random(seed), FAMILIES[seed % len(FAMILIES)]
    choices = _sizes(rng) | _number_formats(rng) | _memories(rng)
    # Any 12 seeds in a row have every depth.
    choices["pipeline"] = 1 + seed % 12
    if family == "nano":
        shape = random_nano(rng)
        positions = rng.randint(1, min(shape.sizes.max_positions, 40))
        prompt = _tokens(rng, shape.network, rng.randint(1, positions))
        return Pair(seed=seed, model=shape, choices=choices, trials=(Trial((prompt,), positions - len(prompt)),))
    network = random_llama(rng) if family == "Llama" else random_kimi(rng)
    choices |= _for_checkpoints(rng)
    if choices["expert_activations"] == "mxfp8":
        # The narrowest of these is refused.
        choices["mac.activations"] = f"int{rng.randint(FP8.integer_bits - 1, 24)}"
    has_host = choices["program"] == "memory" and rng.random() < 0.5
    return Pair(
        seed=seed,
        model=network,
        packed_experts=family == "Kimi" and rng.random() < 0.5,
        host=_larger(rng, network) if has_host else None,
        choices=choices,
        trials=(_batch(rng, network), _continuation(rng, network)),
    )


def _sizes(rng: Random) -> dict[str, Any]:
    while True:
        rows, cols = rng.choice([32, 32, 32, 64, 64, 128, 256]), rng.choice([1, 2, 4, 8, 16, 32, 64])
        batch = rng.choice([1, 1, 2, 4, 8])
        if rows * cols * batch <= _LARGEST_ARRAY:
            break
    return {
        "mac.rows": rows,
        "mac.cols": cols,
        "mac.batch": batch,
        "mac.queue": rng.randint(0, 6),
        "vector.lanes": rng.choice([4, 8, 16, 32, 32]),
        "kda.lanes": rng.choice([1, 2, 3, 4, 8, 16, 40]),
        "attnres.lanes": rng.choice([1, 2, 4, 8, 16, 32]),
    }


def _number_formats(rng: Random) -> dict[str, Any]:
    """Half of the chips have only wide ones, which hold them close to the float reference."""
    bits, least = rng.randint(18, 26), rng.choice([8, 16])
    return {
        "vector.bits": bits,
        "mac.activations": f"int{rng.randint(least, 24)}",
        "cache.bits": rng.randint(least, 17),
        "kda.state_bits": rng.randint(least + 4, 30),
        "kda.vector_bits": rng.randint(least, min(bits, 24)),
        "attnres.vector_bits": rng.randint(least, min(bits, 24)),
    }


def _memories(rng: Random) -> dict[str, Any]:
    return {
        "weights.kept_kib": rng.choice([0, 0, 2, 9, 40, "all"]),
        "weights.prefetch_kib": rng.choice([1, 1, 3, 10]),
        "cache.window": rng.choice([1, 32, 32, 40, 96]),
        "cache.positions": rng.choice([MOST_POSITIONS - 31, 4096]),
        "memories.ports": rng.choice([1, 2]),
        "port.bits": rng.choice([128, 128, 128, 256, 256, 512, 512, 1024, 1024, 2048]),
        "port.address_bits": rng.randint(32, 48),
        "bus": rng.choice(["native", "axi"]),
    }


def _for_checkpoints(rng: Random) -> dict[str, Any]:
    return {
        "dense": rng.choice(list(FORMATS)),
        **{f"dense.{kind}": rng.choice(list(FORMATS)) for kind in MATRIX_KINDS if rng.random() < 0.25},
        "dense.group": rng.choice([32, 64, 128]),
        "expert_activations": rng.choice(["int", "int", "int", "mxfp8"]),
        "program": rng.choice(["auto", "auto", "auto", "memory"]),
        "state.kept_kib": rng.choice([0, 4, 24, 999, 999]),
        "step.tokens": rng.choice([1, 1, 2, 3, 5, 8, 13, 36]),
        "step.sequences": rng.choice([1, 1, 2, 3, 6]),
    }


def _larger(rng: Random, network: Network) -> Network:
    wider = replace(network, hidden=network.hidden + rng.randint(0, 40))
    for kda in network.specs(Kda)[:1]:
        size = kda.head_dim + rng.randint(0, 12)
        return wider.with_sizes(Kda, head_dim=size, decay_rank=size, gate_rank=kda.gate_rank and size)
    return wider


def _tokens(rng: Random, network: Network, count: int) -> tuple[int, ...]:
    return tuple(rng.choices(range(network.vocabulary), k=count))


def _batch(rng: Random, network: Network) -> Trial:
    prompts = tuple(_tokens(rng, network, rng.choice([1, 1, 2, 3, 9])) for _ in range(rng.randint(1, 4)))
    return Trial(prompts, generate=rng.randint(0, 2), temperature=rng.choice([0.0, 1.0]))


def _continuation(rng: Random, network: Network) -> Trial:
    """A prefix lets a short run cross the edge of a window."""
    before, drafts = rng.choice([0, 28, 31, 60, 93]), rng.randint(0, 4)
    return Trial(
        (_tokens(rng, network, rng.randint(1, 7)),),
        generate=rng.randint(0, 2),
        before=_tokens(rng, network, before),
        drafts=drafts,
        right_drafts=rng.randint(0, drafts),
    )
