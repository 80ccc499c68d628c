"""This package holds the learners of probabilistic automata, which take unlabelled strings."""
