"""The cold start of the sparse Gaussian mixture: a search for partitions of a local sample."""
