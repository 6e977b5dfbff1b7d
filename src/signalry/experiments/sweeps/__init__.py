"""Grids of runs or studies: planning them, carrying them out, and their table."""
