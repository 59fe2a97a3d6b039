"""Models of the hardware: its bits, its costs, and systems of many devices."""
