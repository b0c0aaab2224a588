"""Starts for a mixture of regressions."""
