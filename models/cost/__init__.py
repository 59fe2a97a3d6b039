"""What a design or a system costs, without simulating it."""
