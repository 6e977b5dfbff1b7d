"""CPU time to the same accuracy: the classic recipe, beside a plain loop that does as EGG does.

Both train the agents of Chaabouni et al. (2020) from the same first weights, on the same items:
2 attributes of 10 values, 6 symbols of 50. Every tenth step, off the clock, a check finds the share
of the training items that a greedy teacher and its student get exactly right.

    python benchmarks/classic_speed.py [--hidden 500] [--seeds 0 1 2] [--loops plain classic]
    python benchmarks/classic_speed.py --steps 3    # the cost of a first step alone
"""

import argparse
import time

import torch
from torch import nn
from torch.distributions import Categorical
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader

from signalry.core import merge
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig

VALUES, LENGTH, REPEATS, ENTROPY_BONUS = 10, 6, 60, 0.5
SETTINGS = {
    "recipe": "classic",
    "world": "attributes",
    "game": "reconstruction",
    "values": VALUES,
    "held_out": 0.27,  # which leaves 73 items, as EGG's split does
    "device": "cpu",
    "channel": {"vocabulary": 50, "length": LENGTH, "fixed_length": True},
}
AS_PUBLISHED = {"training": {"batch": 73 * REPEATS}, "channel": {"baseline": "running"}}
LOOPS = {
    "plain": {},
    "exact": merge(AS_PUBLISHED, {"precision": "float32"}),
    "exact-bfloat16": merge(AS_PUBLISHED, {"precision": "bfloat16"}),
    "classic-float32": {"precision": "float32"},
    "classic": {},
}


class PlainLoop(nn.Module):
    """A step is one batch with every training item 60 times, in float32."""

    def __init__(self, pair, items):
        super().__init__()
        self.teacher, self.student = pair.teacher, pair.student
        cell = pair.student.reader.cell
        self.gru = nn.GRU(cell.input_size, cell.hidden_size, batch_first=True)
        self.gru.load_state_dict({f"{name}_l0": one for name, one in cell.state_dict().items()})
        self.optimiser = torch.optim.Adam(self.parameters(), 1e-3)
        self.loader = DataLoader(list(items) * REPEATS, batch_size=5120)
        self.baseline = 0.0

    def forward(self, items):
        writer, reader = self.teacher.writer, self.student.reader
        state, word = self.teacher.state(items), writer.start.expand(len(items), -1)
        symbols, log_p, entropy = [], 0, 0
        for _ in range(LENGTH):
            state = writer.cell(word, state)
            choice = Categorical(logits=writer.logits(state)[:, 1:])
            symbol = choice.sample() if self.training else choice.logits.argmax(1)
            log_p, entropy = log_p + choice.log_prob(symbol), entropy + choice.entropy() / LENGTH
            symbols.append(symbol + 1)
            word = nn.functional.embedding(symbols[-1], writer.embeddings)
        words = nn.functional.embedding(torch.stack(symbols, 1), reader.embeddings)
        lengths = torch.full([len(items)], LENGTH)
        packed = pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False)
        return reader.query(self.gru(packed)[1][0]) + self.student.bias, log_p, entropy

    def step(self, number):
        [items] = self.loader
        scores, log_p, entropy = self.train()(items)
        right = items.view(-1, VALUES).argmax(1)
        losses = cross_entropy(scores.view(-1, VALUES), right, reduction="none").view(-1, 2).mean(1)
        policy = (losses.detach() - self.baseline) * log_p - ENTROPY_BONUS * entropy
        self.optimiser.zero_grad()
        (losses + policy).mean().backward()
        self.optimiser.step()
        self.baseline += (losses.mean().item() - self.baseline) / (number + 1)


def prepare(loop, hidden, seed):
    """The loop's step, and a function that gives its exact accuracy on the training items."""
    settings = merge(SETTINGS, LOOPS[loop], {"seed": seed, "agents": {"hidden": hidden}})
    parts = build_run(RunConfig.resolve(None, settings))
    pair, seen = parts.agent.pair, torch.tensor([one.seen for one in parts.dataset.concepts])
    items = parts.dataset.inputs(parts.agent.spec).views(seen.nonzero()[:, 0], None)
    torch.manual_seed(seed)
    trainer = PlainLoop(pair, items) if loop == "plain" else parts.learner()

    @torch.no_grad()
    def accuracy():
        if loop == "plain":
            scores = trainer.eval()(items)[0]
        else:
            targets = torch.ones(len(items), 1, dtype=torch.bool)
            said = pair.eval().teacher.messages(items[:, None], targets, greedy=True)
            scores = pair.student.scores(None, said)
        named, right = (one.view(-1, 2, VALUES).argmax(2) for one in (scores, items))
        return (named == right).all(1).float().mean().item()

    return trainer.step, accuracy


def train(step, accuracy, goals, most):
    """For each goal that it reaches: that, the steps so far, and their CPU seconds."""
    seconds, goals = 0.0, sorted(goals)
    for done in range(1, most + 1):
        start = time.process_time()
        step(done - 1)
        seconds += time.process_time() - start
        reached = accuracy() if done % 10 == 0 else 0
        while goals and reached >= goals[0]:
            yield f"{goals.pop(0):.0%}", done, seconds
        if not goals:
            return
    yield "stopped", most, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hidden", type=int, default=500)
    parser.add_argument("--accuracy", type=float, nargs="+", default=[0.25, 0.5, 0.75, 0.9, 0.99])
    parser.add_argument("--steps", type=int, default=3000, help="at most")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--loops", nargs="+", choices=LOOPS, default=["plain", "classic"])
    given = parser.parse_args()
    torch.set_num_threads(1)
    for seed in given.seeds:
        first = {}
        for loop in given.loops:
            trainer = prepare(loop, given.hidden, seed)
            for goal, steps, seconds in train(*trainer, given.accuracy, given.steps):
                name, baseline = first.setdefault(goal, (loop, seconds))
                line = f"seed {seed}, {loop}: {goal} after {steps} steps and {seconds:.1f} CPU s"
                ratio = f"; {name} took {baseline / seconds:.1f} times as long" * (name != loop)
                print(line + ratio, flush=True)


if __name__ == "__main__":
    main()
