import sys
from importlib import import_module

PARTS = {
    "area": "area.run",
    "accuracy": "precision.accuracy",
    "drift": "precision.drift",
    "decoding": "chips.decoding",
    "comparison": "chips.comparison",
    "recipes": "chips.recipes",
    "checkpoints": "checkpoints.formats",
    "quality": "quality.run",
    "quality-costs": "quality.costs",
    "shapes": "checkpoints.shapes",
    "llama": "trained_chips.llama",
    "chat": "trained_chips.chat",
    "serve": "batches.serve",
    "serve-area": "batches.serve_area",
    "true-size": "batches.true_size",
    "calibration": "systems.calibration",
    "estimates": "systems.estimates",
    "cores": "cores.run",
    "scaling": "scaling.run",
    "serving": "serving.run",
    "sweep-nano": "sweeps.nano",
    "sweep-speed": "sweeps.speed",
    "costs": "prediction.costs",
    "predict-nano": "prediction.nano",
    "predict-k3": "prediction.k3",
    "predict-speed": "prediction.speed",
    "axi": "buses.run_all",
    "pipeline": "pipelines.run",
    "pipeline-units": "pipelines.units",
    "netlists": "gates.netlists",
    "coverage": "gates.coverage",
    "power": "power.run",
    "libraries": "libraries.run",
    "memories": "memories.run",
    "tiling": "tiling.run",
    "layout": "layouts.run",
    "faults": "faults.run",
    "limits": "inputs.limits",
    "install": "inputs.install",
    "seeds": "seeds.run",
    "turnaround": "speed.turnaround",
    "scale": "speed.scale",
    "fresh": "speed.fresh",
    "tables": "pages.design_tables",
}

if len(sys.argv) != 2 or sys.argv[1] not in PARTS:
    sys.exit(f"usage: python -m bench {'|'.join(PARTS)}")
module, function = PARTS[sys.argv[1]].split(".")
sys.exit(0 if getattr(import_module(f".{module}", __package__), function)() else "a figure is past its limit")
