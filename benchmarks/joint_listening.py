"""Whether joint listening or joint speaking moves comprehension, with simulated tangram partners.

    python benchmarks/joint_listening.py KILOGRAM [--seeds 0,1,2] [--rounds 3]

Each variant shares data, and plays the paper's schedule on the same boards with joint inference
in neither role, one or both. Every model also hears its trials again at other lambdas, which
shows what joint listening does to one model, apart from what that model has learned.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from signalry.agents.joint import joint
from signalry.agents.language.agent import LanguageAgent
from signalry.experiments.studies.build import build_study
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.partners import SimulatedPartners
from signalry.experiments.studies.versions import fit_version
from signalry.records.trial import ROLES

VARIANTS = {"neither": (0, 0), "listening": (1, 0), "speaking": (0, 1), "both": (1, 1)}


def comprehension(agent, trials, lambdas):
    boards, texts = [t.listener_board for t in trials], [t.message for t in trials]
    _, listener, speaker = agent.listening_scores(boards, texts)
    targets = torch.tensor([t.listener_targets[0] for t in trials])
    picks = (joint(listener, speaker, weight).argmax(1) for weight in lambdas)
    return [100 * (picked == targets).float().mean().item() for picked in picks]


def study(parts):
    """For each variant, its last model's comprehension alone, at its chosen lambda and at 0.5."""
    config, partners = parts.config, SimulatedPartners(parts)
    first = partners.with_each_other()
    seed, validation = ([t for t in first if t.purpose == p] for p in ("seed", "validation"))
    start = fit_version(parts, "full", seed, validation, first=True)
    for name, (listens, speaks) in VARIANTS.items():
        (version, model), trials = start, list(seed)
        for round in range(1, config.rounds + 1):
            lambdas = version.listening_lambda if listens else 1, version.speaking_lambda * speaks
            agent = LanguageAgent(model, config.sampling, *lambdas)
            if round == config.rounds:
                break
            for role in ROLES:
                trials += [replace(t, role=role) for t in partners.play(agent, role, "play", round)]
            version, model = fit_version(parts, "full", trials, validation, first=False)
        heard = partners.play(replace(agent, listening_lambda=1), "listener", "play", round)
        figures = comprehension(agent, heard, [1, version.listening_lambda, 0.5])
        print(config.seed, name, version.listening_lambda, np.round(figures, 1), flush=True)
        yield figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kilogram")
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    settings = {"world": "tangrams", "data": arguments.kilogram, "rounds": arguments.rounds}
    seeds = list(map(int, arguments.seeds.split(",")))
    parts = build_study(StudyConfig.resolve(None, settings))
    configs = (StudyConfig.resolve(None, settings | {"seed": seed}) for seed in seeds)
    figures = np.array([list(study(replace(parts, config=config))) for config in configs])
    print("Joint inference in play; then comprehension in % alone, at the chosen lambda, at 0.5")
    for name, means in zip(VARIANTS, figures.mean(0), strict=True):
        print(f"{name:10}", *(f"{mean:6.1f}" for mean in means))


if __name__ == "__main__":
    main()
