"""Models on many devices: `inspect`, `estimate` and `calibrate`."""
