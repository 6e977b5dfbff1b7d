"""Measures how well a pair plays, and how systematic its language is."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from signalry.analysis.play import Arena
from signalry.metrics import (
    UndefinedError,
    adjusted_mutual_information,
    conditional_entropy,
    topsim,
)
from signalry.metrics.labels import Coded, label
from signalry.records.corpus import Corpus
from signalry.records.evaluation import Accuracy, Evaluation
from signalry.worlds.world import Annotated, Distances

# Topsim is quadratic. The protocol's 33,333 held-out messages fit; of more, it takes the first.
MAX_TOPSIM_ROWS = 40_000


def evaluate(
    arena: Arena, games: int, messages: int, advance: Callable[[int], None] = lambda _: None
) -> tuple[Evaluation, Corpus]:
    """Both agents play `games`; then the teacher goes on alone until it has sent `messages`."""
    channel = arena.pair.teacher.channel.settings
    games = arena.available(games)
    messages = arena.available(messages) if channel.discrete else 0
    numbers: list[int] = []
    targets: list[int] = []  # in the ref game
    scores: list[float] = []
    said: list[tuple[int, ...]] = []
    for played in chain(arena.play(range(games)), arena.play(range(games, messages), listen=False)):
        numbers += played.deal.concepts.tolist()
        said += played.messages.symbols()
        if arena.game.single_objects:
            side = played.deal.speaker
            targets += side.items.gather(1, side.targets.long().argmax(1, True))[:, 0].tolist()
        if played.picks is not None:
            scores += arena.game.accuracy(played.picks, played.deal.listener.targets).tolist()
        advance(len(numbers))
    concepts = [arena.world.concepts[number] for number in numbers]
    seen = np.array([concept.seen for concept in concepts])
    types = np.array([concept.type for concept in concepts[:games]])
    right = np.array(scores)
    said, meant = said[:messages], numbers[:messages]
    undefined: dict[str, str] = {}

    def accuracy(name: str, rows: NDArray[np.bool_]) -> Accuracy:
        groups = {"seen": rows & seen[:games], "unseen": rows & ~seen[:games], "all": rows}
        empty = [key for key, group in groups.items() if not group.any()]
        undefined.update({f"{name}.{key}": "no such game was played" for key in empty})
        means = {k: None if k in empty else right[group].mean() for k, group in groups.items()}
        return Accuracy(**means)

    def language(name: str, metric: Callable[[], float]) -> float | None:
        try:
            if not channel.discrete:
                raise UndefinedError(f"channel.kind = {channel.kind!r} sends no symbols")
            return metric()
        except UndefinedError as reason:
            undefined[name] = str(reason)
            return None

    columns = label(said), label(meant)
    unseen = np.flatnonzero(~seen[:messages])[:MAX_TOPSIM_ROWS]

    measures = {name: (columns[1].take(unseen), d) for name, d in arena.world.distances().items()}
    if targets and isinstance(arena.world, Annotated):
        items = label(targets).take(unseen)
        places = Coded(items.labels, list(range(len(items.distinct))))
        measures |= {n: (places, d) for n, d in arena.world.item_distances(items.distinct).items()}

    def topsim_on_unseen(meanings: Coded, distances: Distances) -> float:
        if isinstance(distances, str):
            raise UndefinedError(distances)
        rows = columns[0].take(unseen)
        return topsim(rows, meanings, distance=distances, max_rows=MAX_TOPSIM_ROWS)

    evaluation = Evaluation(
        game=arena.game.name,
        accuracy=accuracy("accuracy", np.ones(games, bool)),
        accuracy_by_type={
            kind: accuracy(f"accuracy_by_type.{kind}", types == kind)
            for kind in np.unique(types).tolist()
        },
        entropy=language("entropy", partial(conditional_entropy, *columns)),
        ami=language("ami", partial(adjusted_mutual_information, *columns)),
        topsim={
            name: language(f"topsim.{name}", partial(topsim_on_unseen, *measure))
            for name, measure in measures.items()
        },
        games=games,
        messages=messages,
        undefined=undefined,
    )
    names = [concept.name for concept in concepts[:messages]]
    features = {c.name: list(c.features) for c in arena.world.concepts if c.features}
    return evaluation, Corpus(said, names, seen[:messages].tolist(), features)
