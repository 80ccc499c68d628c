"""Symbols from free text: `mask` hides values by their shape, and `miner` finds the words that vary."""
