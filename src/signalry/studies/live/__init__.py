"""Studies and runs that people play in: their folders, opponents, rounds and results."""
