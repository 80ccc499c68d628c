"""Picks events out of a decoder's table of records, by the same rules for every format."""
