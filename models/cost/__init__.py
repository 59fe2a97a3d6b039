"""A unit's or a chip's area, cycles and power, worked out with no EDA tool."""
