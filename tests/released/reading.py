"""What can be read from a folder."""

import csv
import json
from math import prod

import torch

import signalry
from released.comparing import plain
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.runs.build import load_run
from signalry.experiments.studies.build import load_study


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def rows(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def of_run(path):
    run = signalry.Run(path)
    return plain({name: getattr(run, name) for name in ("config", "history", "results", "corpus")})


def of_study(path):
    study = signalry.Study(path)
    return plain({"config": study.config, "results": study.results, "trials": study.trials()})


def of_networks(path):
    """What each agent's encoder makes of one fixed input."""
    folder = RunFolder(path)
    parts = load_run(folder, folder.config())
    shape = parts.dataset.inputs(parts.agent.spec).shape
    board = torch.linspace(0, 1, 2 * prod(shape)).view(1, 2, *shape)
    with torch.no_grad():
        return [one.see(one._plain_inputs(board)).tolist() for one in signalry.Run(path).load()]


def of_split(path):
    """The concepts and the items that it never trains on."""
    if (path / "run.json").exists():
        folder = RunFolder(path)
        dataset = load_run(folder, folder.config()).dataset
        return {"concepts": sorted(dataset.unseen_concepts()), "items": _untrained(dataset)}
    folder = StudyFolder(path)
    parts = load_study(folder, folder.config())
    concepts = [] if parts.game.single_objects else parts.dataset.unseen_concepts()
    return {"concepts": sorted(concepts), "items": sorted(parts.dataset.held_out)}


def _untrained(dataset):
    """In a run: those that are kept from a kind or class, whether or not that is held out."""
    if dataset.drawn:
        return []
    trained = {number for group in dataset._scheme.trained for number in group}
    return sorted(name for number, name in enumerate(dataset.names) if number not in trained)


def of_exports(path, out, *, refbank):
    found = {"count": signalry.export(path, out / "trials.jsonl")}
    signalry.export(path, out / "trials.csv", format="csv")
    found |= {"jsonl": lines(out / "trials.jsonl"), "csv": rows(out / "trials.csv")}
    if refbank:
        signalry.export(path, out / "refbank", format="refbank")
        found |= {table.name: rows(table) for table in sorted((out / "refbank").iterdir())}
    return plain(found)
