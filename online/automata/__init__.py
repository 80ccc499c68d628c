"""This package holds every kind of automaton, and the functions that compare, measure and draw them."""
