"""Accuracy and CPU time over random simulated shapes and real data sets. docs/scoreboard.md is its manual."""
