"""ACRe (Mu & Goodman 2021): can a compound concept's messages be rebuilt from its parts'?"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from torch import Tensor

from signalry.agents.emergent.channel import END
from signalry.analysis.imitation import fit
from signalry.analysis.play import Arena
from signalry.core import SignalryError
from signalry.core.device import using_threads
from signalry.core.random import integers, stream
from signalry.records.acre import SPEAKERS, Acre, ConceptScores, Scores
from signalry.records.corpus import Corpus
from signalry.worlds.world import Concept

STEPS = 600  # for an operator of two parts
_STEP_SHARES = {0: 1 / 6, 1: 1 / 2, 2: 1}  # by arity: models of fewer parts have less to learn
_HELD_OUT = 0.1
_BATCH = 128
_POOL = 512  # messages drawn for each concept from each frozen model
_CPU = torch.device("cpu")  # the imitators are too small to gain from a GPU

Said = dict[str, Tensor]  # by concept: (count, length) symbols, padded with the end mark


def acre(
    arena: Arena,
    corpus: Corpus,
    *,
    games: int,
    steps: int,
    seed: int,
    advance: Callable[[float], None] = lambda _: None,
) -> Acre:
    """Fits ACRe to `corpus` and plays `games` test games. `advance` hears the share done."""
    concepts, channel = arena.world.concepts, arena.pair.teacher.channel
    held_out = hold_out(concepts, seed)
    said = _by_concept(corpus, held_out, channel.length)
    rng = stream(_CPU, seed, "acre")
    with using_threads(1):  # more gain little on such small models, and stall on a busy machine
        rebuilt = rebuild(concepts, said, channel.width, steps, rng, lambda done: advance(done / 2))
    everything = torch.cat(list(said.values()))
    pools = torch.stack(
        [
            torch.stack([rebuilt[concept.name] for concept in concepts]),
            _nearest(concepts, said, rng),
            torch.stack([_draw(everything, _POOL, rng) for _ in concepts]),
        ]
    )
    numbers, accuracies = _play(arena, pools, games, rng, lambda done: advance((1 + done) / 2))
    scored: dict[bool, list[ConceptScores]] = {True: [], False: []}
    for number, concept in enumerate(concepts):
        if len(concept.parts) > 1 and len(rows := accuracies[numbers == number]):
            commonest = Counter(map(tuple, rebuilt[concept.name].tolist())).most_common(1)[0][0]
            scored[concept.name in held_out].append(
                ConceptScores(
                    concept=concept.name,
                    seen=concept.seen,
                    games=len(rows),
                    accuracy=Scores(**dict(zip(SPEAKERS, rows.mean(0).tolist(), strict=True))),
                    rebuilt=[symbol for symbol in commonest if symbol != END],
                )
            )
    if not all(scored.values()):
        raise SignalryError(
            f"{len(numbers):,} test games do not reach both held-out and fitted concepts; "
            "raise --test-games"
        )
    return Acre(
        game=arena.game.name,
        held_out=_mean(scored[True]),
        fitted=_mean(scored[False]),
        concepts=scored[True],
        messages=len(everything),
        steps=steps,
        seed=seed,
    )


def hold_out(concepts: Sequence[Concept], seed: int) -> set[str]:
    """A tenth of the concepts of each operator that joins parts, rounded up."""
    groups = defaultdict(list)
    for concept in concepts:
        if len(concept.parts) > 1:
            groups[concept.operator].append(concept.name)
    rng = stream(_CPU, seed, "acre", "split")
    return {
        names[place]
        for names in groups.values()
        for place in torch.randperm(len(names), generator=rng)[: ceil(_HELD_OUT * len(names))]
    }


def rebuild(
    concepts: Sequence[Concept],
    said: Said,
    width: int,
    steps: int,
    rng: torch.Generator,
    advance: Callable[[float], None] = lambda _: None,
) -> Said:
    """Messages for every concept, from one model for each primitive and each operator."""
    groups = defaultdict(list)
    for concept in sorted(concepts, key=lambda concept: len(concept.parts)):
        groups[concept.operator or concept.name].append(concept)
    for name, group in groups.items():
        if not any(concept.name in said for concept in group):
            raise SignalryError(
                f"the corpus has no message for {name!r}, which ACRe needs; "
                "train with more evaluation.messages"
            )
    rebuilt: Said = {}
    for group in groups.values():
        rebuilt |= _imitate(group, said, rebuilt, width, steps, rng)
        advance(len(rebuilt) / len(concepts))
    return rebuilt


def _imitate(
    group: list[Concept], said: Said, lower: Said, width: int, steps: int, rng: torch.Generator
) -> Said:
    """Fits one model to the concepts of `group` that were heard, and speaks for them all."""
    heard = [concept for concept in group if concept.name in said]
    messages = torch.cat([said[concept.name] for concept in heard])
    counts = torch.tensor([len(said[concept.name]) for concept in heard])
    starts = counts.cumsum(0) - counts

    def arguments(concept: Concept) -> Tensor:
        parts = [lower[part] for part in concept.parts]
        return torch.stack(parts, 1) if parts else messages.new_zeros(_POOL, 0, messages.shape[1])

    inputs = torch.stack([arguments(concept) for concept in heard])
    arity = inputs.shape[2]

    def batch() -> tuple[Tensor, Tensor]:
        # Concepts count equally, and each part's message is drawn on its own.
        chosen = integers(rng, 0, len(heard), _BATCH)
        rows = starts[chosen] + integers(rng, 0, 2**40, _BATCH) % counts[chosen]
        drawn = integers(rng, 0, _POOL, _BATCH, arity)
        return inputs[chosen[:, None], drawn, torch.arange(arity)], messages[rows]

    model = fit(batch, width, ceil(steps * _STEP_SHARES[arity]), rng)
    return {concept.name: model.sample(arguments(concept), rng) for concept in group}


def _by_concept(corpus: Corpus, held_out: set[str], length: int) -> Said:
    rows = defaultdict(list)
    for concept, message in zip(corpus.concepts, corpus.messages, strict=True):
        if concept not in held_out:
            rows[concept].append(message + (END,) * (length - len(message)))
    return {concept: torch.tensor(messages) for concept, messages in rows.items()}


def _nearest(concepts: Sequence[Concept], said: Said, rng: torch.Generator) -> Tensor:
    """For each concept, messages for the nearest others that were heard; ties share equally."""
    # Not divided by length, as topsim's is: that would always favour a concept with one more "not".
    words = [concept.name.split() for concept in concepts]
    distances = cdist(words, words, scorer=Levenshtein.distance)
    heard = np.array([concept.name in said for concept in concepts])
    pools = []
    for row in np.where(heard & ~np.eye(len(concepts), dtype=bool), distances, np.inf):
        tied = [said[concepts[int(other)].name] for other in np.flatnonzero(row == row.min())]
        pools.append(_draw(torch.cat([_draw(rows, _POOL, rng) for rows in tied]), _POOL, rng))
    return torch.stack(pools)


def _draw(messages: Tensor, count: int, rng: torch.Generator) -> Tensor:
    return messages[integers(rng, 0, len(messages), count)]


def _play(
    arena: Arena, pools: Tensor, games: int, rng: torch.Generator, advance: Callable[[float], None]
) -> tuple[Tensor, Tensor]:
    """Each game's concept, and its accuracy with the teacher's message and with each pool's."""
    numbers, accuracies = [], []
    games, done = arena.available(games), 0
    for played in arena.play(range(games)):
        assert played.picks is not None
        side, chosen = played.deal.listener, played.deal.concepts.cpu()
        symbols = pools[:, chosen, integers(rng, 0, _POOL, len(chosen))].flatten(0, 1)
        # All pools at once, so that the student looks at each image only once more.
        boards = side.boards.repeated(len(pools))
        picks = [played.picks, *arena.hear(boards, symbols).chunk(len(pools))]
        numbers.append(chosen)
        accuracies.append(torch.stack([arena.game.accuracy(p, side.targets) for p in picks], 1))
        done += len(chosen)
        advance(done / games)
    return torch.cat(numbers), torch.cat(accuracies).cpu().double()


def _mean(scored: list[ConceptScores]) -> Scores:
    return Scores(
        **{name: np.mean([getattr(one.accuracy, name) for one in scored]) for name in SPEAKERS}
    )
