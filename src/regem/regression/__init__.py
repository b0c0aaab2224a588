"""Sparse mixtures of regressions. Start reading at `fit.py`."""
