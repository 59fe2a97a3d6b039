import sys

from . import area, pages, precision, speed

PARTS = {
    "area": area.run,
    "accuracy": precision.accuracy,
    "drift": precision.drift,
    "scale": speed.scale,
    "fresh": speed.fresh,
    "tables": pages.unit_tables,
}

if len(sys.argv) != 2 or sys.argv[1] not in PARTS:
    sys.exit(f"usage: python -m bench {'|'.join(PARTS)}")
sys.exit(0 if PARTS[sys.argv[1]]() else "a figure is past its limit")
