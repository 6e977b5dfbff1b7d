"""The names and limits of games, for configs. This needs no torch."""

GAMES = ("ref", "setref", "concept")
MAX_BOARD = 20  # places on a board of named items
MAX_REPETITIONS = 100
