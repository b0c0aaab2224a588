"""One file a model: its E-step statistics, its surrogate and its update."""
