"""`run`: checks its options, has an engine decode the tokens, and writes the files that were asked for."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from ...compiler.images.job import Request
from ...hw.designs import DesignSource
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...inputs.errors import InputError
from ...sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ...toolchain.files import write_files
from ...toolchain.progress import Progress, quiet
from ..checks import check_choice, check_clock, check_seed, load_chip, output_files
from ..chips.model_files import design_inputs
from ..chips.run_plans import FilePath, Prompts, Target, Tokens, read_ids, several
from .engines import Decoding
from .prefixes import Prefix, check_prefix_file, prefix_bytes, read_prefix
from .results import EngineName, RunResult, SequenceResult
from .run_warnings import design_warnings
from .trace import trace_json
from .writing import Hearer, Stops, Writing


def run(
    design: DesignSource,
    *,
    image: FilePath | None = None,
    tokens: Prompts | None = None,
    prompt: str | Iterable[str] | None = None,
    generate: int = 0,
    temperature: float | None = None,
    top_p: float | None = None,
    stop: Stops = (),
    engine: EngineName = "rtl",
    logits: FilePath | None = None,
    checkpoint: FilePath | None = None,
    resume: FilePath | None = None,
    save: FilePath | None = None,
    drafts: Tokens | None = None,
    memory: MemoryName = "timed",
    seed: int = 0,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    trace: FilePath | None = None,
    on_text: Hearer | None = None,
    progress: Progress = quiet,
) -> RunResult:
    """Decodes an image's tokens, or those given, and then `generate` more.

    `tokens` is a file or a list of ids, or a list of those for several sequences. `logits` names an `.npy` file to
    write, or an `.npz` for several. A chip for a checkpoint can run another `checkpoint` than its own, `save` a
    sequence, `resume` one, and check `drafts` of what follows the tokens. `trace` names a timeline to write.

    A `prompt` is a text, or a list of them, in place of tokens. It ends early at the model's end tokens, and any
    sequence does at the ids and texts in `stop`. `on_text` is told the first sequence's text as the engine produces it.
    Tokens are sampled at a `temperature` above 0, which is 1 if only `top_p` is given.

    The seed decides the memory's delays, the power-up state, sampling, and any weights and tokens that are not given.
    The RTL is simulated with plain arithmetic, which is quicker, unless the design states a form.
    """
    params = load_chip(design, "decodes")
    check_choice("engine", engine, get_args(EngineName))
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_clock(clock_mhz)
    if engine == "float" and (save is not None or drafts is not None):
        raise InputError("the float engine has no chip's state to save or to check drafts on; choose exact or rtl")
    if engine != "rtl" and trace is not None:
        raise InputError(f"the {engine} engine counts no cycles, so it has no trace; choose --engine rtl")
    if prompt is not None and (tokens is not None or image is not None):
        raise InputError("a prompt takes the place of tokens and an image; give one kind or the other")
    seed, target, prompts = check_seed(seed), Target(params, checkpoint), None if tokens is None else several(tokens)
    writing = Writing.of(target, prompt, temperature, top_p, stop, seed, resumes=resume is not None)
    if writing and drafts is not None:
        raise InputError("drafts are checked against argmaxes to the end; give tokens, with no sampling and no stop")
    prompts = (writing and writing.ids) or prompts
    given = target.given_requests(image, prompts, generate)
    for wish, option in (("save its state", save), ("resume", resume), ("check drafts", drafts)):
        if option is not None:
            target.model.require(wish)
            if len(given) > 1:
                raise InputError(f"a run can {wish} for one sequence, and this one has {len(given)}; give one")
    if len(given) > 1 and logits is not None and Path(logits).suffix.lower() != ".npz":
        raise InputError(f"the logits of several sequences are an .npz file; change the name {logits}")
    # Weights are slow to load, so the other files are refused first.
    guesses = () if drafts is None else read_ids(drafts, target.network.vocabulary)
    target.check_lengths([Request(guesses)])
    if resume is not None:
        check_prefix_file(Path(resume))
    loaded = target.load(image, given, generate, seed)
    inputs = design, image, drafts, *(prompts or ()), *design_inputs(params, checkpoint)
    files = output_files({"the logits": logits, "the prefix": save, "the trace": trace}, inputs, {"the prefix": resume})

    first, *others = loaded.requests
    prefix = (
        None
        if resume is None
        else read_prefix(Path(resume), target, loaded, rebuild=engine != "float", progress=progress)
    )
    if prefix:
        first = first if given else Request((prefix.following,), max(0, generate - 1), continues=True)
    requests = replace(first, context=prefix and prefix.context, drafts=guesses), *others
    target.check_lengths(requests)
    decoding = Decoding(target, loaded, requests, prefix.tokens if prefix else (), writing, on_text)
    if engine == "rtl":
        result, context, timed = decoding.in_rtl(memory, seed, clock_mhz, progress)
    else:
        result, context, timed = decoding.exactly(progress) if engine == "exact" else decoding.in_floats()

    contents = dict[str, str | bytes]()
    if trace is not None and timed:
        contents["the trace"] = trace_json(timed, clock_mhz, "simulated")
    if save is not None and result.passed and context:
        following = decoding.continuations[0].following if writing else result.argmaxes[-1]
        contents["the prefix"] = prefix_bytes(
            Prefix(decoding.before + result.inputs, following, context), target, loaded
        )
    if logits is not None:
        contents["the logits"] = _logits_bytes(result.sequences)
    for name, content in contents.items():
        write_files(files[name].parent, {files[name].name: content})
    warnings = [*target.model.warnings, *design_warnings(params)]
    if engine != "rtl" and memory != "timed":
        warnings.append(f"The {engine} engine counts no cycles, so the {memory} memory changes nothing.")
    return replace(
        result,
        clock_mhz=clock_mhz,
        logits_file=files.get("the logits"),
        prefix_file=files["the prefix"] if "the prefix" in contents else None,
        trace_file=files.get("the trace"),
        warnings=(*warnings, *result.warnings),
    )


def _logits_bytes(sequences: Sequence[SequenceResult]) -> bytes:
    arrays, content = {str(at): each.logits.astype(np.float32) for at, each in enumerate(sequences)}, io.BytesIO()
    if len(arrays) > 1:
        np.savez(content, allow_pickle=False, **arrays)
    else:
        np.save(content, arrays["0"])
    return content.getvalue()
