"""Sparse clustering. Start reading at `fit.py`."""
