"""Learners of probabilistic automata, from unlabelled strings."""
