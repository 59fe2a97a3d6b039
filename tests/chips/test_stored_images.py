"""Images that version 0.1.0 wrote, and the chips that it built, must go on accepting each other."""

import pytest

from kpugen.compiler.compiler import compile_chip
from kpugen.flows.model_files import compile_design, open_layout
from kpugen.hw import load_design
from kpugen.networks.nano_image import run_header


@pytest.mark.parametrize(
    ("choices", "signature", "fingerprint"),
    [
        ("", None, 3816512417),
        ("program=memory", 440029080, 3226139086),
        ("program=memory expert_activations=mxfp8 cache.window=3 port.bits=128", 2040817898, 3583959096),
    ],
)
def test_signatures_and_fingerprints_stay_as_they_were_released(choices, signature, fingerprint):
    compiled = compile_design(load_design("k3-mini", *choices.split()))
    image = compiled.layout.write_image(compiled.layout.seeded(0, 1))
    assert run_header(image).descriptors == fingerprint
    assert (compiled.machine.fetch_program[0].immediate if compiled.machine.streams else None) == signature


@pytest.mark.parametrize("words", ["nano", "k3-mini", "k3-mini program=memory"])
def test_a_layout_that_is_compiled_again_gives_the_same_programs(words):
    layout = open_layout(load_design(*words.split()))
    first, second = compile_chip(layout).machine, compile_chip(layout).machine
    assert (first.vector_program, first.fetch_program) == (second.vector_program, second.fetch_program)
