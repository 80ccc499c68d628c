"""This package holds the learners of acceptors and transducers, which take labelled strings."""
