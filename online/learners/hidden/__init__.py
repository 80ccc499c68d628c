"""This package holds the learners of automata with hidden state."""
