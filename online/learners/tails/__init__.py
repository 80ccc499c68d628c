"""These learners join the prefix tree's nodes by their tails and fold nothing, so the result is non-deterministic."""
