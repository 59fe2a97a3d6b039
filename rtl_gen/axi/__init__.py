"""Puts a unit on AXI4-Stream, and a chip on AXI4 and AXI4-Lite."""
