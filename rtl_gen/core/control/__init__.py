"""Follows the program, and hands each engine its commands once their waits are over."""
