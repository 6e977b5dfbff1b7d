"""What a user can read from a folder."""

import csv
import json

import numpy as np
from safetensors.numpy import load_file

import signalry
from released.comparing import plain
from released.settings import RUN_CLIP


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def rows(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def of_run(path):
    run = signalry.Run(path)
    return plain({name: getattr(run, name) for name in ("config", "history", "results", "corpus")})


def of_gradients(path):
    """Adam's mean gradients, by size. They show loss terms that a short run's figures hide."""
    stored = load_file(path / "last.safetensors")
    means = [tensor for name, tensor in stored.items() if ".exp_avg." in name]
    return sorted(float(np.linalg.norm(mean / RUN_CLIP)) for mean in means)


def of_study(path):
    study = signalry.Study(path)
    return plain({"config": study.config, "results": study.results, "trials": study.trials()})


def of_language(path):
    analysis = signalry.analyze(path, group="seen", resamples=9)
    return plain({"analysis": analysis, "lexicon": signalry.Run(path).lexicon()})


def of_agents(path, out):
    run = signalry.Run(path)
    run.sample(6, out / "sample.jsonl", device="cpu")
    last = run.evaluate(checkpoint="last", seed=7, device="cpu")
    return plain({"sample": lines(out / "sample.jsonl"), "last": last})


def of_exports(path, out, *, refbank):
    found = {"count": signalry.export(path, out / "trials.jsonl")}
    signalry.export(path, out / "trials.csv", format="csv")
    found |= {"jsonl": lines(out / "trials.jsonl"), "csv": rows(out / "trials.csv")}
    if refbank:
        signalry.export(path, out / "refbank", format="refbank")
        found |= {table.name: rows(table) for table in sorted((out / "refbank").iterdir())}
    return plain(found)
