import sys

from . import area, checkpoints, chips, pages, precision, prediction, seeds, serving, speed, sweeps, systems

PARTS = {
    "area": area.run,
    "accuracy": precision.accuracy,
    "drift": precision.drift,
    "decoding": chips.decoding,
    "comparison": chips.comparison,
    "checkpoints": checkpoints.formats,
    "shapes": checkpoints.shapes,
    "streaming": checkpoints.streaming,
    "true-size": checkpoints.true_size,
    "calibration": systems.calibration,
    "estimates": systems.estimates,
    "serving": serving.run,
    "sweep-nano": sweeps.nano,
    "sweep-speed": sweeps.speed,
    "costs": prediction.costs,
    "predict-nano": prediction.nano,
    "predict-k3": prediction.k3,
    "predict-speed": prediction.speed,
    "seeds": seeds.run,
    "turnaround": speed.turnaround,
    "scale": speed.scale,
    "fresh": speed.fresh,
    "tables": pages.design_tables,
}

if len(sys.argv) != 2 or sys.argv[1] not in PARTS:
    sys.exit(f"usage: python -m bench {'|'.join(PARTS)}")
sys.exit(0 if PARTS[sys.argv[1]]() else "a figure is past its limit")
