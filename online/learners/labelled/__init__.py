"""Learners of acceptors and transducers, from labelled strings."""
