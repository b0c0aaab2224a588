"""Plots that take and return Matplotlib axes."""
