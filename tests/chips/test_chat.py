"""The C driver: on the exact model behind stand-ins for the registers, and on the RTL of a chip on AXI."""

import ctypes
import tempfile
from pathlib import Path

import numpy as np
import pytest

from kpugen.flows import generate, run, run_firmware
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import host_files
from kpugen.hw import InputError, load_design
from kpugen.hw.core.registers import OFFSETS, Status
from kpugen.models.exact.core.program import execute
from kpugen.models.exact.core.storage import Storage
from kpugen.networks.sampling import Sampler
from kpugen.networks.variations import LLAMA_MINI
from kpugen.sim.chip.firmware import compile_firmware
from kpugen.toolchain.process import run_tool
from kpugen.toolchain.programs import VERILATOR

EXAMPLE, LIMITS = Path(__file__).parents[2] / "examples" / "chat.c", Path(__file__).with_name("chat_limits.c")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
PROMPTS, MOST, BASE = ([7, 3, 9, 30, 2, 11, 40, 5, 6, 21, 8], [12, 4]), 6, 0x7000
KEEPS_ALL = {"program": "auto", "state_kept_kib": 999, "step_sequences": 1, "cache_positions": 64}


class Hooks(ctypes.Structure):
    _fields_ = (
        ("read", ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint)),
        ("write", ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint32)),
        ("wait", ctypes.CFUNCTYPE(None)),
    )


class ExactChip:
    """It runs while the host waits, a few instructions at a time."""

    def __init__(self, build, memory):
        self.build, self.memory, self.words, self.program = build, memory, dict.fromkeys(range(0, 128, 4), 0), None

    def write(self, offset, word):
        self.words[offset] = word
        if offset == OFFSETS["control"]:
            storage = Storage(self.build, self.memory)
            storage.scratch[:] = np.random.default_rng(0).integers(1 << 32, size=storage.scratch.shape)
            self.program = execute(storage) if self.words[OFFSETS["base"]] == BASE else iter(())
            self.words |= {OFFSETS["status"]: Status.BUSY, OFFSETS["positions"]: 0}

    def wait(self):
        for _ in range(300):
            if not (issued := next(self.program, None)):
                self.words[OFFSETS["status"]] = Status.DONE
                return
            self.words[OFFSETS["positions"]] += getattr(issued.instruction, "ends_position", False)


@pytest.fixture
def on_exact_model(tmp_path, capfd):
    def call(design, source, *arguments):
        target = Target(design)
        options = [*STRICT, "-DKPU_CHAT_BURST=2u"]
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        library = compile_firmware(source, host_files(target.compiled, "kpu"), folder, options)
        image = target.image_bytes(target.load(None, (), 0, 0))
        memory = np.frombuffer(bytearray(image + np.random.default_rng(0).bytes(1 << 20)), np.uint8)
        chip = ExactChip(target.compiled.build, memory)
        functions = (lambda offset: int(chip.words[offset]), chip.write, chip.wait)
        hooks = Hooks(*(kind(each) for (_, kind), each in zip(Hooks._fields_, functions, strict=True)))
        words = (ctypes.c_char_p * (1 + len(arguments)))(b"", *map(str.encode, arguments))
        place = ctypes.c_void_p(memory.ctypes.data), ctypes.c_uint64(BASE), ctypes.c_uint64(len(memory))
        assert ctypes.CDLL(str(library)).firmware(ctypes.byref(hooks), *place, len(words), words) == 0
        ctypes.CDLL(None).fflush(None)
        return capfd.readouterr().out

    return call


def checked_replies(call, design, temperature, ends):
    """Each token must be what `run`'s logits give at its position, with the same random number."""
    draws = np.random.default_rng(1).random(MOST * bool(temperature)).tolist()
    printed = call(design, EXAMPLE, str(MOST), *(" ".join(map(str, each)) for each in (ends, draws, *PROMPTS)))
    replies = [list(map(int, line.split())) for line in printed.splitlines()]
    logits, end = run(design, tokens=[*PROMPTS[0], *replies[0], *PROMPTS[1], *replies[1]], engine="exact").logits, 0
    for prompt, reply in zip(PROMPTS, replies, strict=True):
        rng, end = np.random.default_rng(1), end + len(prompt) + len(reply)
        assert reply == [Sampler(temperature).choose(row, rng) for row in logits[end - len(reply) - 1 : end - 1]]
        assert not set(reply[:-1]) & set(ends) and (len(reply) == MOST or reply[-1] in ends)
    return replies


def check_chat(call, design, temperature):
    first, _ = checked_replies(call, design, temperature, [])
    unused = [each for each in range(50) if each not in first]
    assert len(checked_replies(call, design, temperature, [*unused[:6], first[4]])[0]) < MOST


@pytest.mark.parametrize(
    ("changes", "temperature"),
    [(KEEPS_ALL, 0), pytest.param({}, 0, marks=pytest.mark.slow), (KEEPS_ALL | {"step_tokens": 1}, 1)],
)
def test_two_turns_on_the_exact_model(small, on_exact_model, changes, temperature):
    check_chat(on_exact_model, small.replace(**changes), temperature)


def test_the_drivers_limits_and_a_restart(small, on_exact_model):
    on_exact_model(small.replace(**KEEPS_ALL), LIMITS)


@pytest.mark.slow
@pytest.mark.parametrize("is_llama", [False, True])
def test_two_turns_on_axi(small, folder_of, is_llama):
    changes = {"model": str(folder_of(LLAMA_MINI))} if is_llama else KEEPS_ALL
    design = small.replace(bus="axi", **changes)
    for temperature in (0, 1):
        check_chat(run_firmware, design, temperature)
    run_firmware(design, LIMITS, memory="slow-stress")


@pytest.mark.slow
def test_the_driver_takes_its_tops_name_and_goes_with_its_bus(small, tmp_path):
    generate(small.replace(bus="axi"), tmp_path, top="Npu_kpu", bench=False)
    run_tool("the C compiler", ["c++", "-x", "c", *STRICT, "-c", "Npu_kpu_chat.c"], tmp_path, env=VERILATOR.get().env)
    generate(small, tmp_path, top="Npu_kpu", bench=False)
    assert not list(tmp_path.glob("*.[ch]"))


def test_firmware_needs_registers_and_a_file():
    with pytest.raises(InputError, match="add bus=axi"):
        run_firmware("k3-mini", EXAMPLE)
    with pytest.raises(InputError, match=r"no file none\.c"):
        run_firmware(load_design("k3-mini", "bus=axi"), "none.c")
