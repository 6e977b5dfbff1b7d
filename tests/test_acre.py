import json
import shutil

import pytest
import torch

import signalry
from signalry.analysis import acre
from signalry.analysis.acre import hold_out, rebuild
from signalry.records.probes import read_acre
from signalry.worlds.concepts.scheme import Concept
from support import TINY, rng, shape_dataset

CONCEPTS = shape_dataset().concepts


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(acre, "_POOL", 32)
    monkeypatch.setattr(acre, "_BATCH", 64)


def test_every_concept_is_spelled_by_its_operator_and_parts():
    names = {concept.name for concept in CONCEPTS}
    for concept in CONCEPTS:
        assert set(concept.parts) <= names
        if len(concept.parts) == 2:
            assert concept.name == f" {concept.operator} ".join(concept.parts)
        else:
            assert concept.parts == ((concept.name[4:],) if concept.operator == "not" else ())
    assert sum(not concept.parts for concept in CONCEPTS) == 11


def test_a_tenth_of_each_operators_concepts_is_held_out():
    chosen = hold_out(CONCEPTS, 0)
    assert [sum(f" {op} " in name for name in chosen) for op in ("and", "or")] == [15, 15]
    assert len(chosen) == 30
    assert chosen == hold_out(CONCEPTS, 0) != hold_out(CONCEPTS, 1)


@pytest.mark.parametrize(("compositional", "least", "most"), [(True, 0.7, 1), (False, 0, 0.2)])
def test_only_a_compositional_language_can_be_rebuilt(compositional, least, most):
    symbols = {name: number for number, name in enumerate("abcdefghijkl", 1)}
    concepts = [Concept(name, "", True) for name in symbols]
    concepts += [Concept(a + b, "", True, "and", (a, b)) for a in symbols for b in symbols]
    messages = {name: [symbol, 0] for name, symbol in symbols.items()}
    pairs = [[symbols[b], symbols[a]] for a in symbols for b in symbols]
    order = range(144) if compositional else torch.randperm(144, generator=rng())
    messages |= {one.name: pairs[n] for one, n in zip(concepts[12:], order, strict=True)}
    unheard = ["ab", "ce", "fd"]
    said = {name: torch.tensor([row]) for name, row in messages.items() if name not in unheard}
    rebuilt = rebuild(concepts, said, 13, 120, rng())
    right = [(rebuilt[name] == torch.tensor(messages[name])).all(1).float() for name in unheard]
    assert least <= torch.cat(right).mean() <= most


def test_rebuilt_messages_beat_any_message_and_held_out_ones_are_never_heard(
    cli, trained, tmp_path, monkeypatch
):
    heard = set()

    def watched(concepts, said, *others):
        heard.update(said)
        return rebuild(concepts, said, *others)

    monkeypatch.setattr(acre, "rebuild", watched)
    run = shutil.copytree(trained.path, tmp_path / "run")
    status, output, _ = cli("acre", run, "--steps=90", "--test-games=900", "--json")
    result = json.loads(output)
    assert status == 0
    assert len(heard) > 250
    assert not heard & {one["concept"] for one in result["concepts"]}
    fitted, held_out = result["fitted"], result["held_out"]
    assert fitted["teacher"] > fitted["acre"] > fitted["nearest"] > fitted["any"]
    assert fitted["any"] == pytest.approx(0.5, abs=0.03)
    assert held_out["teacher"] > held_out["acre"] > 0.55
    assert read_acre(run).model_dump() == result
    signalry.train(run, overwrite=True, **TINY)
    assert read_acre(run) is None


@pytest.mark.parametrize(
    ("settings", "flag", "complaint"),
    [
        ({"game": "ref"}, "--json", "game = 'setref' or 'concept'"),
        ({"channel": {"kind": "continuous"}}, "--json", "sends no symbols"),
        ({}, "--steps=0", "steps = 0"),
        ({"evaluation": TINY["evaluation"] | {"messages": 5}}, "--json", "no message for"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused(cli, tmp_path, settings, flag, complaint):
    signalry.train(tmp_path, **TINY | settings)
    status, output, errors = cli("acre", tmp_path, flag)
    assert (status, output) == (2, "")
    assert complaint in errors.splitlines()[-1]
