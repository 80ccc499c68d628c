"""The prefix tree, the one merge loop, and the step from counts to probabilities."""
