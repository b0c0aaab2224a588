"""Summaries, plots and the HTML report of a fit."""
