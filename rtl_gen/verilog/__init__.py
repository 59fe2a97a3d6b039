"""Verilog export."""
