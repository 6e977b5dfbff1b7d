import json
from collections import Counter

import numpy as np
import pytest
import torch

from signalry.analysis.lexicon import Feature, lexicon
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.build import load_run


def test_strengths_are_the_best_plain_correlations():
    rng = np.random.default_rng(0)
    meanings = rng.integers(0, 4, 400).tolist()
    messages = [tuple(rng.integers(1, 4 + m, rng.integers(0, 4)).tolist()) for m in meanings]
    features = {m: [Feature("is", str(m)), Feature("parity", f"odd={m % 2}")] for m in range(4)}
    found = lexicon(messages, meanings, features)
    assert len(found.entries) == 6
    for entry in found.entries:
        has = np.array([Feature(entry.kind, entry.feature) in features[m] for m in meanings])
        best = {}
        for symbol in range(1, 7):
            columns = [[symbol in message for message in messages]]
            columns += [[said[p : p + 1] == (symbol,) for said in messages] for p in range(3)]
            phis = [np.corrcoef(has, c)[0, 1] for c in columns if (has & c).sum() >= 3]
            if phis and max(phis) > 0:
                best[symbol] = max(phis)
        assert {one.symbol: one.strength for one in entry.symbols} == pytest.approx(best)
        assert [one.symbol for one in entry.symbols] == sorted(best, key=best.get, reverse=True)


def test_a_symbol_whose_position_matters_is_placed():
    features = {m: [Feature("is", m), Feature("is", "thing")] for m in "AB"}
    found = lexicon([(1, 2), (2, 1)] * 3, "AB" * 3, features)
    first = found.entries[0].symbols[0]
    assert (first.symbol, first.position, first.with_feature, first.without_feature) == (1, 1, 1, 0)
    assert found.undefined == {"thing": "it is part of every meaning"}


def test_a_trained_language_has_a_symbol_for_each_colour(cli, trained):
    found = json.loads(cli("lexicon", trained.path, "--json")[1])
    kinds = Counter(entry["kind"] for entry in found["entries"])
    assert kinds == {"colour": 12, "shape": 10, "operator": 3}
    assert all(entry["symbols"][0]["strength"] > 0.2 for entry in found["entries"][:6])
    assert "not red" in cli("lexicon", trained.path)[1]


@torch.no_grad()
def test_the_student_hears_a_typed_message_as_it_hears_the_teacher(trained):
    folder = RunFolder(trained.path)
    evaluator = load_run(folder, folder.config()).evaluator()
    played, agent = next(evaluator.play(range(64))), evaluator.agent
    typed = [" ".join(map(str, said.message)) for said in played.said]
    assert evaluator.listen(played.deal.listener.boards, typed).equal(played.picks.places)

    deal, turn = next(evaluator.deals(range(64)))
    sent = agent.pair.speak(deal.speaker.boards.inputs(agent.spec), deal.speaker.targets, turn.rng)
    scores = agent.pair.listen(deal.listener.boards.inputs(agent.spec), sent, turn.rng)
    assert turn.game.picks(scores).equal(played.picks.places)


def test_the_teachers_word_for_a_colour_makes_the_student_pick_it(cli, trained):
    corpus = trained.corpus
    rows = list(zip(corpus.concepts, corpus.messages, corpus.seen, strict=True))
    named = Counter((c, m) for c, m, seen in rows if seen and c in ("red", "blue", "green"))
    (colour, message), count = named.most_common(1)[0]
    found = trained.interpret(message)
    assert found.said_for[colour] == count
    assert all(name.startswith(colour) for name in list(found.picks)[:5])
    for typed in (" ".join(map(str, message)), "-".join(map(str, message)), f"{[*message, 0]}"):
        output = cli("lexicon", trained.path, "--message", typed, "--json")[1]
        assert json.loads(output) == found.model_dump()
    assert "triangle" in cli("lexicon", trained.path, "--message", "")[1]


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [("2 15", "'15'"), ("red", "1 to 14"), ("2 0 4", "'0'"), ("-2", "'-2'"), ("1 " * 6, "most 5")],
)
def test_a_message_that_cannot_be_sent_is_refused(cli, trained, typed, complaint):
    status, output, errors = cli("lexicon", trained.path, f"--message={typed}")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors
