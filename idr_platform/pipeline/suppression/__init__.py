"""Recognises the rows of erased data subjects by keyed hashes, and keeps them out of new input."""
