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


def _dataset(path):
    if (path / "run.json").exists():
        return load_run(folder := RunFolder(path), folder.config()).dataset
    return load_study(folder := StudyFolder(path), folder.config()).dataset


def of_split(path):
    """The concepts and the items that it never trains on."""
    dataset = _dataset(path)
    concepts = [c.name for c in dataset.concepts if not c.seen] if dataset.plan.of_concepts else []
    drawn_anew = dataset.drawn and (path / "run.json").exists()
    return {"concepts": sorted(concepts), "items": [] if drawn_anew else sorted(dataset.held_out)}


def of_unseen_kinds(path):
    """The items of a run's held-out kinds or classes."""
    dataset = _dataset(path)
    names = zip(dataset.names, dataset.attributes.formulas(), strict=False)
    return {name for name, kind in names if {kind, dataset.kind(name)} & dataset.split.concepts}


def of_exports(path, out, *, refbank):
    found = {"count": signalry.export(path, out / "trials.jsonl")}
    signalry.export(path, out / "trials.csv", format="csv")
    found |= {"jsonl": lines(out / "trials.jsonl"), "csv": rows(out / "trials.csv")}
    if refbank:
        signalry.export(path, out / "refbank", format="refbank")
        found |= {table.name: rows(table) for table in sorted((out / "refbank").iterdir())}
    return plain(found)
