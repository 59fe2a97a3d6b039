"""cocotb benches on the emitted Verilog, and the simulators that run them."""
