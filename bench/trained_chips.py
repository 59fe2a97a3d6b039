"""Trained models in RTL: a public Llama continues a sentence, and firmware holds a chat with `k3-tales`."""

import json
import os
from time import monotonic

import numpy as np

from kpugen.flows import run, run_firmware
from kpugen.flows.chips.model_files import open_k3
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw.designs import CHIPS
from kpugen.networks.reference.decoder import cosine_gaps

from .pages import ROOT, progress, publish, test_data, verdict
from .usage import machine

SMOLLM2, QUESTION, ANSWER = "HuggingFaceTB/SmolLM2-135M-Instruct", "The capital of France is", " Paris"
MOST_MINUTES, COSINE_LIMIT = 20, 1e-4
TURNS, REPLY_TOKENS = ("Once upon a time", " The king said"), 6


def llama() -> bool:
    folder = test_data() / "llama-tiny"
    tokens, expected = (np.load(folder / f"{name}.npy") for name in ("tokens", "logits"))
    tiny = run(CHIPS["k3-mini"].replace(model=str(folder)), tokens=tokens.tolist(), progress=progress)
    gap = cosine_gaps(tiny.logits, expected).max()

    started, cpu_before = monotonic(), sum(os.times()[:4])
    tokenizer = open_k3(SMOLLM2).tokenizer()
    ids = json.loads((test_data() / "smollm2" / "expected.json").read_text())["greedy"][QUESTION]["ids"]
    prompt = list(tokenizer.encode(QUESTION))
    smol = run(CHIPS["k3-serve"].replace(model=SMOLLM2, dense="int8"), tokens=prompt, progress=progress)
    minutes, cpu_minutes = (monotonic() - started) / 60, (sum(os.times()[:4]) - cpu_before) / 60
    word = tokenizer.decode(smol.argmaxes[-1:])

    rows = [
        ("`llama-tiny`", "`k3-mini`", tiny.tokens, f"{tiny.cycles:,}", f"{gap:.1e}", verdict(tiny.passed)),
        (
            *("SmolLM2-135M-Instruct", "`k3-serve dense=int8`", smol.tokens, f"{smol.cycles:,}"),
            *(f"{smol.worst_cosine_gap:.1e}", verdict(smol.passed)),
        ),
    ]
    table = markdown_table(("model", "chip", "tokens", "cycles", "worst `1 - cos`", "RTL equals model"), rows)
    summary = (
        f'SmolLM2 continues "{QUESTION}" with "{word}". That run took {minutes:.1f} minutes (limit {MOST_MINUTES}), '
        f"and {cpu_minutes:.1f} of CPU time. {machine()}"
    )
    publish("llama", f"{table}\n\n{summary}")
    is_right = word == ANSWER and [*prompt, smol.argmaxes[-1]] == ids[: len(prompt) + 1]
    return tiny.passed and gap <= COSINE_LIMIT and smol.passed and is_right and minutes <= MOST_MINUTES


def chat() -> bool:
    design, tokenizer = CHIPS["k3-mini"].replace(model="k3-tales", bus="axi"), open_k3("k3-tales").tokenizer()
    prompts, rows, passed = [list(tokenizer.encode(each)) for each in TURNS], [], True
    for name, temperature in {"greedy": 0, "sampled on the host": 1}.items():
        # These are the random numbers of `run`'s first sequence at its default seed.
        draws = np.random.default_rng([0, 0]).random(REPLY_TOKENS * temperature).tolist()
        lists = (" ".join(map(str, each)) for each in ([], draws, *prompts))
        printed = run_firmware(design, ROOT / "examples" / "chat.c", str(REPLY_TOKENS), *lists, progress=progress)
        tokens, texts, is_right = list[int](), list[str](), True
        for turn, prompt, line in zip(TURNS, prompts, printed.splitlines(), strict=True):
            reply = list(map(int, line.split()))
            wanted = run(design, tokens=tokens + prompt, generate=REPLY_TOKENS, temperature=temperature, engine="exact")
            tokens += prompt + reply
            is_right &= tokens == list(wanted.inputs)
            texts.append(f"**{turn.strip()}** {' '.join(tokenizer.decode(reply).split())}")
        rows.append((name, " ".join(texts), verdict(is_right)))
        passed &= is_right
    publish("chat", markdown_table(("replies", "the chat", "the tokens are `run`'s"), rows), "docs/integration.md")
    return passed
