"""Automata whose state cannot be told from the symbols so far."""
