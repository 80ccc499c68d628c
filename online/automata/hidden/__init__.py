"""This package holds the automata whose state cannot be told from the symbols so far."""
