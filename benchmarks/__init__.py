"""Accuracy, time and memory beside the peers. Run ``python -m benchmarks --help`` in a clone."""
