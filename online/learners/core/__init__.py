"""The learners share this package's prefix tree, merge loop, and step from counts to probabilities."""
