"""The core, bit for bit: it runs the program in a memory image, an instruction at a time."""
