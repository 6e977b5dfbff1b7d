"""Tests every teacher of a population with every student."""

from dataclasses import replace
from itertools import product

import numpy as np

from signalry.analysis.evaluation import accuracy_of
from signalry.analysis.evaluator import Evaluator
from signalry.games.play import play
from signalry.records.evaluation import CrossPlay

_GAMES_IN_ALL, _FEWEST_GAMES = 240_000, 120


def cross_play(evaluator: Evaluator, games: int) -> CrossPlay:
    """All pairs play the same games. A large population plays fewer than `games`."""
    pair = evaluator.agent.pair
    seats = list(product(range(len(pair.teachers)), range(len(pair.students))))
    games = evaluator.available(min(games, max(_FEWEST_GAMES, _GAMES_IN_ALL // len(seats))))
    agents = [replace(evaluator.agent, seats=own) for own in seats]
    seen: list[bool] = []
    scores: list[list[float]] = [[] for _ in agents]
    for deal, turn in evaluator.deals(range(games)):
        seen += [bool(concept and concept.seen) for concept in deal.concepts()]
        for agent, own in zip(agents, scores, strict=True):
            own.extend(play(agent, agent, deal, turn).accuracy.tolist())
    rows = np.reshape(scores, (len(pair.teachers), len(pair.students), games))
    return CrossPlay(
        games=games, accuracy=[[accuracy_of(own, np.array(seen)) for own in row] for row in rows]
    )
