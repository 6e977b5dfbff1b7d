"""Which agent fails on held-out concepts? Each is trained and tested with a perfect partner.

    python benchmarks/unseen_concepts.py [--seeds 100 101 102]

The partner knows the true formula, which no recipe may use. It writes one in five symbols: two
for features that are affirmed, two for those that are denied, and the operator. The teacher is
the paper's kind, which speaks from prototypes. Both see pixels, and train on seen concepts only.
"""

import argparse

import numpy as np
import torch

from signalry.core.random import stream
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig
from signalry.worlds.shapeworld.concepts import COLOURS, FORMULAS, KINDS, SHAPES

FEATURES = COLOURS + SHAPES
BLANK, AND, OR = 12, 13, 14
STEPS, BATCH, TEST_GAMES = 1500, 128, 12_000
PROTOTYPES = {"teacher": "gru", "hidden": 128, "embedding": 32, "normalise_state": True}
# (symbols, kinds): whether a kind has the feature that a symbol names.
HAS = torch.tensor([[name in kind for kind in KINDS] for name in (None, *FEATURES, *[None] * 3)])


def spelt(formula):
    symbols = []
    for negated in (False, True):
        own = [
            1 + FEATURES.index(one.feature) for one in formula.literals if one.negated == negated
        ]
        symbols += [*own, BLANK, BLANK][:2]
    return [*symbols, OR if formula.operator == "or" else AND]


def read(symbols, kinds):
    """The picks of a student who takes these symbols literally."""
    named = ((symbols[:, :4] > 0) & (symbols[:, :4] < BLANK))[..., None]
    true = HAS[symbols[:, :4, None], kinds[:, None]] != (torch.arange(4) >= 2)[:, None]
    return torch.where(symbols[:, 4:] == OR, (true & named).any(1), (true | ~named).all(1))


def accuracies(seed):
    """For the teacher and then the student: each test game's accuracy. And the games' concepts."""
    settings = {"seed": seed, "split_seed": seed, "device": "cpu", "agents": PROTOTYPES}
    parts = build_run(RunConfig.resolve(None, settings | {"recipe": "fast"}))
    agent, game = parts.agent, parts.game
    pair, channel, device = agent.pair, agent.channel, agent.machine.device
    formulas = {formula.name: spelt(formula) for formula in FORMULAS}

    def true_messages(deal):
        return [formulas[concept.name] for concept in deal.concepts()]

    optimiser = torch.optim.Adam(pair.parameters(), 7e-3)
    falling = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    batches = game.batches(parts.dataset, "train", agent.spec, pool=6)
    rng = stream(device, seed, "formulas")
    for _ in range(STEPS):
        deal = batches.deal(range(BATCH), rng)
        told = channel.encode(true_messages(deal), device)
        speaker, listener = (side.boards.sampled for side in (deal.speaker, deal.listener))
        fit = pair.teacher.log_probability(speaker, deal.speaker.targets, told, rng)
        scores = pair.student.listen(listener, told, rng)
        optimiser.zero_grad()
        (game.loss(scores, deal.listener.targets) - fit).mean().backward()
        optimiser.step()
        falling.step()
    evaluator, rows, concepts = parts.evaluator(), [], []
    for played in evaluator.play(range(TEST_GAMES)):
        side = played.deal.listener
        said = [[*one.message, *[0] * channel.length][: channel.length] for one in played.said]
        picks = (
            read(torch.tensor(said), side.boards.numbers),
            evaluator.listen(side.boards, true_messages(played.deal)),
        )
        rows.append(torch.stack([game.accuracy(own, side.targets) for own in picks]))
        concepts += played.deal.concepts()
    return 100 * torch.cat(rows, 1).numpy(), concepts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    runs = [accuracies(seed) for seed in parser.parse_args().seeds]
    right = np.concatenate([own for own, _ in runs], 1)
    concepts = [concept for _, own in runs for concept in own]
    seen, types = np.array([c.seen for c in concepts]), np.array([c.type for c in concepts])
    print("seen / unseen %: the teacher with a perfect student, the student with a perfect teacher")
    for name, rows in {"all": True, **{kind: types == kind for kind in sorted(set(types))}}.items():
        pairs = zip(right[:, rows & seen].mean(1), right[:, rows & ~seen].mean(1), strict=True)
        print(f"{name:18}", *(f"{one:5.1f} / {other:5.1f}" for one, other in pairs), sep="   ")


if __name__ == "__main__":
    main()
