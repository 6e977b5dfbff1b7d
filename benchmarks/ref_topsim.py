"""What the messages of ShapeWorld ref runs are about, to explain their topsim.

    python benchmarks/ref_topsim.py RUN... [--games N]

It gives edit topsim on the six held-out objects, as the paper measures it, and on all thirty.
Then it correlates the distance between messages with each property of their targets alone.
"""

import argparse

import numpy as np
import torch

from signalry import Run
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.build import load_run
from signalry.metrics import topsim
from signalry.worlds.inputs.pictures import locate_object


def figures(run, games):
    folder = RunFolder(run.path)
    messages, kinds, places = [], [], []
    for deal, said in load_run(folder, folder.config()).evaluator().speak(range(games)):
        boards, targets = deal.speaker
        shown = boards.sampled.index.gather(1, targets.long().argmax(1, True))[:, 0]
        places += locate_object(boards.sampled.pictures)[2][shown].tolist()
        kinds += [tuple(concept.name.split(" and ")) for concept in deal.concepts()]
        messages += [one.message for one in said]
    return {
        "unseen accuracy": run.results.accuracy.unseen,
        "held-out objects": run.results.topsim["edit"],
        "all objects": topsim(messages, kinds),
        "colour": topsim(messages, [kind[:1] for kind in kinds]),
        "shape": topsim(messages, [kind[1:] for kind in kinds]),
        "position": topsim(messages, list(map(tuple, places)), distance="euclidean"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--games", type=int, default=2400)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    rows = [figures(Run(run), arguments.games) for run in arguments.runs]
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"{name:17} {np.mean(values):5.2f}, from {min(values):.2f} to {max(values):.2f}")


if __name__ == "__main__":
    main()
