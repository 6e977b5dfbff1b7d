"""Games per second of the paper's network, as a ratio to a plain loop over the same model.

The baseline is eager, float32, in the default memory layout, with batches of 32, and runs
convolution, batch norm, ReLU and pooling in that order on whole images. Its images are drawn
before its clock starts; the recipes' are drawn on the clock. It has the recipes' GRUs.

    python benchmarks/paper_speed.py [--steps N] [--device cuda]
"""

import argparse
import time

import torch
from torch import nn

from signalry.core.random import stream
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig


class PlainEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        layers = []
        for inputs in (3, 64, 64, 64):
            layers += [nn.Conv2d(inputs, 64, 3, padding=1), nn.BatchNorm2d(64)]
            layers += [nn.ReLU(), nn.MaxPool2d(2)]
        self.layers = nn.Sequential(*layers, nn.Flatten())

    def forward(self, pictures):
        return self.layers(pictures.patches)


def plain_step(config):
    parts = build_run(config)
    pair, game, device = parts.agent.pair, parts.game, parts.agent.machine.device
    pair.teacher.encoder, pair.student.encoder = PlainEncoder(), PlainEncoder()
    optimiser = torch.optim.Adam(pair.to(device).parameters(), config.training.learning_rate)
    rng = stream(device, "baseline")
    batches = game.batches(parts.dataset, "train", parts.agent.spec)
    deal = batches.deal(range(config.training.batch), rng)
    speaker, listener = (
        whole_images(side.boards.sampled) for side in (deal.speaker, deal.listener)
    )

    def step(_):
        optimiser.zero_grad()
        for _ in range(config.training.passes):
            messages = pair.teacher.speak(speaker, deal.speaker.targets, rng)
            scores = pair.student.listen(listener, messages, rng)
            (game.loss(scores, deal.listener.targets).mean() / config.training.passes).backward()
        nn.utils.clip_grad_norm_(pair.parameters(), config.training.clip)
        optimiser.step()

    return step


def whole_images(inputs):
    small = inputs.pictures
    pictures = type(small)(small.whole().contiguous(), small.corners * 0, small.canvas)
    return type(inputs)(pictures, inputs.index)


def recipe_step(config):
    parts = build_run(config)
    print(f"{parts.agent.machine}, {torch.get_num_threads()} threads")
    return parts.learner().step


def games_per_second(step, steps, config):
    def clock():
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    step(0)  # warms up
    start = clock()
    for number in range(1, steps + 1):
        step(number)
    return steps * config.games_per_step / (clock() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    config, shared = (
        RunConfig.resolve(None, {"recipe": recipe, "game": "concept", "device": arguments.device})
        for recipe in ("paper", "paper-shared")
    )
    plain = games_per_second(plain_step(config), arguments.steps, config)
    print(f"plain loop: {plain:.1f} games/s")
    for one in (config, shared):
        speed = games_per_second(recipe_step(one), 5 * arguments.steps, one)
        print(f"{one.recipe}: {speed:.1f} games/s, {speed / plain:.1f} times as many")


if __name__ == "__main__":
    main()
