"""The probabilistic suffix tree over a sliding window."""
