"""Symbols from free text: `mask` hides the values in a line, and `miner` gives it a template."""
