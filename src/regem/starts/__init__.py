"""Screening and cold starts."""
