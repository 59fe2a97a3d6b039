"""The memory port, and the three engines that use it."""
