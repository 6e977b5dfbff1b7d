"""The names and limits of games, for configs. This needs no torch."""

GAMES = ("ref", "setref", "concept")  # on boards, in runs and in studies
RECONSTRUCTION = "reconstruction"
ALL_GAMES = (*GAMES, RECONSTRUCTION)
ONLY_FOR_RUNS = (
    "the reconstruction game has no board for the listener, so only runs and players of your own "
    "can play it, without repetitions; for studies, people and other players use game = 'ref'"
)
MAX_BOARD = 20  # places on a board of named items
USUAL_BOARD = 10  # in a study of the ref game
MAX_REPETITIONS = 100


def has_board(game: str) -> bool:
    """Whether the listener picks from a board. If not, it names the speaker's one item."""
    return game != RECONSTRUCTION
