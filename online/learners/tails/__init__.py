"""Learners that join the nodes of the prefix tree by their tails, and fold nothing, so the result is non-deterministic."""
