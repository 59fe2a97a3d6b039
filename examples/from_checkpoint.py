"""From a checkpoint folder to Verilog and tokens. Give a folder of your own, or this writes one."""

import sys

from kpugen import flows
from kpugen.hw import load_design

folder = sys.argv[1] if len(sys.argv) > 1 else flows.write_checkpoint("k3-mini", "build/k3_mini/model").folder
chip = load_design("k3-mini", f"model={folder}")

verilog = flows.generate(chip, "build/k3_mini/verilog")
print(f"{len(verilog.sources)} modules under {verilog.top} are in {verilog.folder}")

result = flows.run(chip, tokens=[1, 2, 3], generate=4)
print("tokens:", *result.inputs, result.argmaxes[-1])
print(f"{result.cycles_per_token:,.0f} cycles per token, simulated; RTL equals the exact model: {result.passed}")
sys.exit(not result.passed)
