"""A player of your own, with no weights. In this folder, try:

PYTHONPATH=. signalry play --speaker player:Literal --listener simulated
"""

from signalry.custom import Player


class Literal(Player):
    """Names the attributes that its targets share, and picks the items that have them."""

    def __init__(self, mistakes=0.0):
        self.mistakes = mistakes

    def speak(self, board, targets, history):
        shared = set.intersection(*(values(board[place]) for place in targets))
        return " and ".join(sorted(shared))

    def listen(self, board, message, history):
        if self.rng.random() < self.mistakes:
            return [self.rng.integers(len(board))]
        heard = set(message.split())
        fits = [len(values(item) & heard) for item in board]
        best = [place for place, fit in enumerate(fits) if fit == max(fits)]
        return best if self.many_picks else best[:1]


def values(item):
    return {str(value) for value in item.attributes.values()}
