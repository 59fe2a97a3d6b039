"""The speed, memory and power of a model on many devices. Every quantity is an array, with an entry for each system."""
