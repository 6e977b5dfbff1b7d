"""Measures how well a pair plays, and how systematic its language is."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signalry.analysis.evaluator import Evaluator
from signalry.games.boards import Deal
from signalry.games.player import Said
from signalry.metrics import (
    UndefinedError,
    adjusted_mutual_information,
    conditional_entropy,
    topsim,
)
from signalry.metrics.labels import Coded, label
from signalry.records.corpus import Corpus
from signalry.records.evaluation import Accuracy, Evaluation
from signalry.worlds.concepts.scheme import Distances

# Topsim is quadratic. The protocol's 33,333 held-out messages fit; any beyond this are dropped.
MAX_TOPSIM_ROWS = 40_000
_NO_DISTANCES = dict.fromkeys(
    ("edit", "hausdorff"), "this game's concepts have no distances; `analyze` uses their attributes"
)


def evaluate(
    evaluator: Evaluator, games: int, messages: int, advance: Callable[[int], None] = lambda _: None
) -> tuple[Evaluation, Corpus]:
    """Both agents play `games`; then the teacher goes on alone until it has sent `messages`."""
    channel, dataset = evaluator.channel, evaluator.dataset
    games = evaluator.available(games)
    messages = evaluator.available(messages) if channel.discrete else 0
    concepts: list[Any] = []
    targets: list[int] = []  # in games about one object
    scores: list[float] = []
    said: list[Any] = []

    def record(deal: Deal, spoken: list[Said]) -> None:
        concepts.extend(deal.concepts())
        said.extend(one.message for one in spoken if channel.discrete)
        if evaluator.game.single_objects:
            boards, wanted = deal.speaker
            places = wanted.long().argmax(1, True).to(boards.numbers.device)
            targets.extend(boards.numbers.gather(1, places)[:, 0].tolist())
        advance(len(concepts))

    for played in evaluator.play(range(games)):
        record(played.deal, played.said)
        scores += played.accuracy.tolist()
    for deal, spoken in evaluator.speak(range(games, messages)):
        record(deal, spoken)

    seen = np.array([concept.seen for concept in concepts])
    types = np.array([concept.type for concept in concepts[:games]])
    right = np.array(scores)
    said, names = said[:messages], [concept.name for concept in concepts[:messages]]
    known = evaluator.batches.concepts or list({c.name: c for c in concepts}.values())
    numbers = {concept.name: number for number, concept in enumerate(known)}
    meant = [numbers[name] for name in names]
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

    between = dataset.distances() if evaluator.batches.concepts else _NO_DISTANCES
    measures = {name: (columns[1].take(unseen), d) for name, d in between.items()}
    if targets:
        items = label(targets).take(unseen)
        places = Coded(items.labels, list(range(len(items.distinct))))
        measures |= {n: (places, d) for n, d in dataset.item_distances(items.distinct).items()}

    def topsim_on_unseen(meanings: Coded, distances: Distances) -> float:
        if isinstance(distances, str):
            raise UndefinedError(distances)
        rows = columns[0].take(unseen)
        return topsim(rows, meanings, distance=distances, max_rows=MAX_TOPSIM_ROWS)

    evaluation = Evaluation(
        game=evaluator.game.title,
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
    features = {c.name: list(c.features) for c in known if c.features}
    return evaluation, Corpus(said, names, seen[:messages].tolist(), features)
