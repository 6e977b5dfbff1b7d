"""ACRe (Mu & Goodman 2021): can a compound concept's messages be rebuilt from its parts'?"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from signalry.agents.emergent.channel import END
from signalry.analysis.evaluation import Evaluator
from signalry.core import SignalryError
from signalry.core.device import CPU, using_threads
from signalry.core.random import integers, stream
from signalry.records.corpus import Corpus
from signalry.records.probes import SPEAKERS, Acre, ConceptScores, Scores
from signalry.worlds.concepts.scheme import Concept

STEPS = 600  # for an operator of two parts
_STEP_FRACTIONS = {0: 1 / 6, 1: 1 / 2, 2: 1}  # by arity: models of fewer parts have less to learn
_HELD_OUT = 0.1
_BATCH = 128
_EMBEDDING, _HIDDEN = 50, 100
_LEARNING_RATE = 1e-2
_POOL = 512  # messages drawn for each concept from each frozen model

ByConcept = dict[str, Tensor]  # by concept: (count, length) symbols, padded with the end mark


def acre(
    evaluator: Evaluator,
    corpus: Corpus,
    *,
    games: int,
    steps: int,
    seed: int,
    advance: Callable[[float], None] = lambda _: None,
) -> Acre:
    """Fits ACRe to `corpus` and plays `games` test games. `advance` gets the fraction done."""
    concepts, channel = evaluator.dataset.concepts, evaluator.agent.channel
    held_out = hold_out(concepts, seed)
    said = _by_concept(corpus, held_out, channel.length)
    rng = stream(CPU, seed, "acre")  # the imitators are too small to gain from a GPU
    with using_threads(1):  # more gain little on such small models, and stall on a busy machine
        rebuilt = rebuild(concepts, said, channel.width, steps, rng, lambda done: advance(done / 2))
    everything = torch.cat(list(said.values()))
    imitated = torch.stack([rebuilt[concept.name] for concept in concepts])
    nearest = _nearest(concepts, said, rng)
    pools = torch.stack(
        [imitated, nearest, torch.stack([_draw(everything, rng) for _ in concepts])]
    )
    numbers, accuracies = _play(evaluator, pools, games, rng, lambda done: advance((1 + done) / 2))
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
        game=evaluator.game.title,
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
    rng = stream(CPU, seed, "acre", "split")
    return {
        names[place]
        for names in groups.values()
        for place in torch.randperm(len(names), generator=rng)[: ceil(_HELD_OUT * len(names))]
    }


def rebuild(
    concepts: Sequence[Concept],
    said: ByConcept,
    width: int,
    steps: int,
    rng: torch.Generator,
    advance: Callable[[float], None] = lambda _: None,
) -> ByConcept:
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
    rebuilt: ByConcept = {}
    for group in groups.values():
        rebuilt |= _imitate(group, said, rebuilt, width, steps, rng)
        advance(len(rebuilt) / len(concepts))
    return rebuilt


def _imitate(
    group: list[Concept],
    said: ByConcept,
    lower: ByConcept,
    width: int,
    steps: int,
    rng: torch.Generator,
) -> ByConcept:
    """Fits one model to the corpus's messages for `group`, and samples for all its concepts."""
    observed = [concept for concept in group if concept.name in said]
    messages = torch.cat([said[concept.name] for concept in observed])
    counts = torch.tensor([len(said[concept.name]) for concept in observed])
    starts = counts.cumsum(0) - counts

    def arguments(concept: Concept) -> Tensor:
        parts = [lower[part] for part in concept.parts]
        return torch.stack(parts, 1) if parts else messages.new_zeros(_POOL, 0, messages.shape[1])

    inputs = torch.stack([arguments(concept) for concept in observed])
    arity = inputs.shape[2]

    def batch() -> tuple[Tensor, Tensor]:
        # Concepts count equally, and each part's message is drawn on its own.
        chosen = integers(rng, 0, len(observed), _BATCH)
        rows = starts[chosen] + integers(rng, 0, 2**40, _BATCH) % counts[chosen]
        drawn = integers(rng, 0, _POOL, _BATCH, arity)
        return inputs[chosen[:, None], drawn, torch.arange(arity)], messages[rows]

    model = _fit(batch, width, ceil(steps * _STEP_FRACTIONS[arity]), rng)
    return {concept.name: model.sample(arguments(concept), rng) for concept in group}


class Imitator(nn.Module):
    """A GRU language model that is conditioned on `arity` other messages.

    Each imitates the teacher on one primitive or one operator.
    """

    def __init__(self, arity: int, width: int, length: int) -> None:
        super().__init__()
        self.length = length
        self.embed = nn.Embedding(width, _EMBEDDING)
        self.decoder = nn.GRU(_EMBEDDING, _HIDDEN, batch_first=True)
        self.logits = nn.Linear(_HIDDEN, width)
        if arity:
            self.encoder = nn.GRU(_EMBEDDING, _HIDDEN, batch_first=True)
            self.join = nn.Linear(arity * _HIDDEN, _HIDDEN)

    def loss(self, arguments: Tensor, messages: Tensor) -> Tensor:
        """Cross-entropy per message, with its end mark. `arguments` is (count, arity, length)."""
        previous = pad(messages[:, :-1], (1, 0), value=END)
        states, _ = self.decoder(self.embed(previous), self._start(arguments))
        losses = cross_entropy(self.logits(states).transpose(1, 2), messages, reduction="none")
        sent = pad(messages[:, :-1] != END, (1, 0), value=True)
        return (losses * sent).sum() / len(messages)

    @torch.no_grad()
    def sample(self, arguments: Tensor, rng: torch.Generator) -> Tensor:
        state = self._start(arguments)
        symbols = [torch.full((len(arguments), 1), END)]
        for _ in range(self.length):
            output, state = self.decoder(self.embed(symbols[-1]), state)
            symbols.append(self.logits(output[:, 0]).softmax(1).multinomial(1, generator=rng))
        drawn = torch.cat(symbols[1:], 1)
        return drawn.masked_fill((drawn == END).cumsum(1) > 0, END)

    def _start(self, arguments: Tensor) -> Tensor:
        count, arity, _ = arguments.shape
        if not arity:
            return torch.zeros(1, count, _HIDDEN)
        _, read = self.encoder(self.embed(arguments.flatten(0, 1)))
        return torch.tanh(self.join(read.view(1, count, -1)))


def _fit(
    batch: Callable[[], tuple[Tensor, Tensor]], width: int, steps: int, rng: torch.Generator
) -> Imitator:
    """An imitator trained on batches of arguments and of the teacher's messages for them."""
    _, arity, length = batch()[0].shape
    # Layers initialise from the global generator, whose state the caller must get back.
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(rng.get_state())
        model = Imitator(arity, width, length)
    optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        model.loss(*batch()).backward()
        optimiser.step()
        schedule.step()
    return model


def _by_concept(corpus: Corpus, held_out: set[str], length: int) -> ByConcept:
    rows = defaultdict(list)
    for concept, message in zip(corpus.concepts, corpus.messages, strict=True):
        if concept not in held_out:
            rows[concept].append(message + (END,) * (length - len(message)))
    return {concept: torch.tensor(messages) for concept, messages in rows.items()}


def _nearest(concepts: Sequence[Concept], said: ByConcept, rng: torch.Generator) -> Tensor:
    """For each concept, messages for the nearest others in the corpus; ties share equally."""
    # Not divided by length, as topsim's is: that would always favour a concept with one more "not".
    words = [concept.name.split() for concept in concepts]
    distances = cdist(words, words, scorer=Levenshtein.distance)
    observed = np.array([concept.name in said for concept in concepts])
    pools = []
    for row in np.where(observed & ~np.eye(len(concepts), dtype=bool), distances, np.inf):
        tied = [said[concepts[int(other)].name] for other in np.flatnonzero(row == row.min())]
        pools.append(_draw(torch.cat([_draw(rows, rng) for rows in tied]), rng))
    return torch.stack(pools)


def _draw(messages: Tensor, rng: torch.Generator) -> Tensor:
    return messages[integers(rng, 0, len(messages), _POOL)]


def _play(
    evaluator: Evaluator,
    pools: Tensor,
    games: int,
    rng: torch.Generator,
    advance: Callable[[float], None],
) -> tuple[Tensor, Tensor]:
    """Each game's concept, and its accuracy with the teacher's message and with each pool's."""
    numbers, accuracies = [], []
    known: dict[Any, int] = {concept: n for n, concept in enumerate(evaluator.dataset.concepts)}
    games, done = evaluator.available(games), 0
    for played in evaluator.play(range(games)):
        side = played.deal.listener
        chosen = torch.tensor([known[concept] for concept in played.deal.concepts()])
        symbols = pools[:, chosen, integers(rng, 0, _POOL, len(chosen))].flatten(0, 1)
        # All pools at once, so that the student looks at each image only once more.
        boards = side.boards.repeated(len(pools))
        messages = [[symbol for symbol in row if symbol != END] for row in symbols.tolist()]
        picks = [played.picks.places, *evaluator.listen(boards, messages).chunk(len(pools))]
        numbers.append(chosen)
        accuracies.append(torch.stack([evaluator.game.accuracy(p, side.targets) for p in picks], 1))
        done += len(chosen)
        advance(done / games)
    return torch.cat(numbers), torch.cat(accuracies).cpu().double()


def _mean(scored: list[ConceptScores]) -> Scores:
    return Scores(
        **{name: np.mean([getattr(one.accuracy, name) for one in scored]) for name in SPEAKERS}
    )
