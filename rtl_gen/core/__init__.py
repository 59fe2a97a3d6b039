"""The core: a sequencer, and engines with their own queues around a banked scratchpad."""
