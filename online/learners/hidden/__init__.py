"""Learners of automata with hidden state."""
