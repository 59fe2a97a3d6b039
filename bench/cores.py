"""`estimate` on a die of one core, against `predict` for that core as a chip, and what each depth gives it."""

import statistics

from kpugen import flows
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import load_design

from .pages import progress, publish, test_data

LIMIT = 0.05
_LARGE = "k3-serve mac.rows=64 port.bits=1024 step.tokens=128 step.sequences=128 cache.window=128"
CORES = {
    "`k3-mini`": "k3-mini",
    "`k3-serve`": "k3-serve",
    "`k3-serve-fast`": "k3-serve-fast",
    "large": _LARGE,
    "deep": f"{_LARGE} pipeline=7 memories.ports=1",
    "small": "k3-serve mac.cols=8 mac.batch=4 step.tokens=12 step.sequences=3 vector.lanes=16 kda.lanes=16 "
    "port.bits=128 weights.prefetch_kib=4 dense=int4 dense.head=int8 cache.bits=12",
    "keeping": "k3-serve mac.cols=32 dense=int8 weights.kept_kib=600 state.kept_kib=4096",
}
_STEPS = 4


def error(model: str, words: str, *, batch: int = 1, context: int = 0, prompt: int = 0) -> float:
    """Of a prompt, or of a decode step. A chip that keeps anything loads that first, which a server does only once."""
    preset, *keys = f"{words} cache.positions=16384".split()
    chip = load_design(preset, *keys, f"model={model}")
    sizes = {"prompt": prompt} if prompt else {"batch": batch, "context": context + _STEPS // 2}
    die = flows.estimate(model, preset, *keys, "die.cores=1", "die.clock_mhz=1", count=1, **sizes)
    if prompt:
        return 1000 * die.first_token_ms / flows.predict(chip, prompt=prompt).cycles - 1

    def cycles(steps: int) -> int:
        return flows.predict(chip, batch=batch, context=context, generate=steps).cycles

    keeps = model == "k3-tales" and chip.weights_kept_kib + chip.state_kept_kib
    step = cycles(_STEPS + 1) - cycles(1) if keeps else cycles(_STEPS)
    return 1000 * die.step_ms * _STEPS / step - 1


def publish_depths() -> None:
    keys = ("model=k3-tales", "die.node=45", "die.cores=1", "die.placed_share=1")
    rows = []
    for depth, ports in (*((depth, 2) for depth in (1, 3, 4, 5, 6, 7, 12)), (7, 1)):
        die = flows.estimate("k3-tales", "k3-serve", *keys, f"memories.ports={ports}", pipeline=depth, count=1).die
        rows.append((depth, ports, f"{die.clock_mhz:.0f}", f"{die.logic_mm2:.2f}", f"{die.sram_mm2:.2f}"))
    header = ("`pipeline`", "`memories.ports`", "MHz", "logic, mm²", "macros, mm²")
    publish("depths", markdown_table(header, rows), "docs/dies.md")


def run() -> bool:
    publish_depths()
    data = test_data()
    # Each has the context of one sequence, that of a batch of 8, and a prompt.
    models = {
        "K3": ("kimi-k3", 8000, 3000, 150),
        "Kimi-Linear 48B": (data / "configs" / "kimi-linear-48b-a3b.json", 12_000, 700, 300),
        "Llama 3.1 8B": (data / "configs" / "llama-3.1-8b.json", 3000, 1000, 300),
        "k3-tales": ("k3-tales", 200, 40, 100),
    }
    rows, errors = [], []
    for name, (model, alone, together, prompt) in models.items():
        progress(name)
        runs = {"context": alone}, {"batch": 8, "context": together}, {"prompt": prompt}
        # What a core keeps is nothing beside a large model, and `predict` would compile all its layers to price that.
        cores = [words for label, words in CORES.items() if label != "keeping" or model == "k3-tales"]
        found = [[error(str(model), words, **run) for run in runs] for words in cores]
        rows.append(
            (
                name,
                *(", ".join(f"{100 * each:+.1f}" for each in own) for own in found),
                *[""] * (len(CORES) - len(cores)),
            )
        )
        errors += (abs(each) for own in found for each in own)
    within = sum(each <= LIMIT for each in errors)
    summary = f"{within} of {len(errors)} are within {LIMIT:.0%}, and the median is {statistics.median(errors):.1%}."
    publish("cores", f"{markdown_table(('model', *CORES), rows)}\n\n{summary}", "docs/dies.md")
    return within == len(errors)
