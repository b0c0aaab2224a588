"""Simulated problems with known truth."""
