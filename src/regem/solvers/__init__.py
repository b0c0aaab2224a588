"""Minimisers of a quadratic plus a penalty: the M-step."""
