"""Mixtures of regressions on matrices. Start reading at `fit.py`."""
