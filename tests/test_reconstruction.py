"""The reconstruction game, the world of attributes, frequencies, and what is held out."""

import json
from collections import Counter
from itertools import product
from math import log

import pytest
import torch

import signalry
from signalry.core import merge
from signalry.custom import Player, Student
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig
from support import TINY, as_flags, rng

SMALL = merge(TINY, {"world": "attributes", "values": 4, "game": "reconstruction"})


def built(**settings):
    return build_run(RunConfig.resolve(None, merge(SMALL, settings)))


def dealt(parts, stage, games=3000, **sampling):
    batches = parts.game.batches(parts.dataset, stage, parts.agent.spec, **sampling)
    return batches.deal(range(games), rng())


def targets(deal):
    pairs = zip(deal.speaker.boards.names, deal.speaker.targets.byte().argmax(1), strict=True)
    return Counter(board[place] for board, place in pairs)


@pytest.fixture
def table(tmp_path):
    rows = product(["Red", "black and white"], ["cup", "jug", "pot"])
    lines = [f"{n};{colour};{form};{n},5" for n, (colour, form) in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join(["id;Colour;form;Times Seen", *lines]))
    return {"world": "table", "data": tmp_path / "t.csv", "frequencies": "times seen"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"steps": 100, "training": {"batch": 64, "learning_rate": 0.03}}
    settings |= {"channel": {"length": 3}, "evaluation": {"validate_every": 100, "test_games": 600}}
    return signalry.train(tmp_path_factory.mktemp("naming"), **merge(SMALL, settings))


def test_each_attribute_may_have_its_own_number_of_values():
    parts = built(values=[3, 2], held_out=0)
    assert set(targets(dealt(parts, "train"))) == {f"a{a} b{b}" for a in "012" for b in "01"}


def test_the_listener_gets_the_same_answers_in_every_game_and_must_pick_the_items_own():
    for layout in dealt(built(), "test", 20).layouts():
        assert layout["listener_board"] == [f"{a}={a}{n}" for a in "ab" for n in range(4)]
        right = [layout["listener_board"][place][2:] for place in layout["listener_targets"]]
        assert [" ".join(right)] == layout["speaker_board"]


def test_the_game_scores_each_attribute_and_the_whole():
    parts = built(values=2)
    dealt(parts, "test", 1)
    game, truth = parts.game, torch.tensor([[1, 0, 0, 1]] * 3).bool()
    picks = game.picks(torch.tensor([[-1.0, -2, 5, 6], [3, 2, 1, 0], [0, 1, 1, 0]]))
    assert game.accuracy(picks, truth).tolist() == [1, 0.5, 0]
    assert game.success(picks, truth).tolist() == [True, False, False]
    assert game.accuracy(torch.ones_like(truth), truth).tolist() == [0, 0, 0]
    assert game.loss(torch.zeros(3, 4), truth).tolist() == pytest.approx([log(2)] * 3)


def test_agents_learn_it_and_the_figures_are_those_of_the_trials(run, tmp_path):
    result = run.results
    assert result.exact_accuracy.seen > 0.7  # chance is 1 / 16
    run.sample(600, tmp_path / "games.jsonl")
    games = list(map(json.loads, (tmp_path / "games.jsonl").read_text().splitlines()))
    exact = sum(game["picks"] == game["listener_targets"] for game in games) / 600
    second = sum(game["picks"][1] == game["listener_targets"][1] for game in games) / 600
    assert result.exact_accuracy.all == pytest.approx(exact)
    assert result.accuracy_by_attribute["b"].all == pytest.approx(second)
    assert result.accuracy.all == pytest.approx(
        (result.accuracy_by_attribute["a"].all + second) / 2
    )


def test_the_other_commands_take_its_run(run, cli, tmp_path):
    assert "exact" in cli("eval", run.path)[1]
    assert run.lexicon().entries
    assert signalry.analyze(run, resamples=0).posdis is not None
    signalry.report([run], tmp_path / "report.html")
    assert "Exact and per-attribute" in (tmp_path / "report.html").read_text("utf-8")
    teacher, student = run.load()
    said = teacher.messages(torch.eye(8)[None, [1]] + torch.eye(8)[6], torch.ones(1, 1) > 0)
    assert student.scores(None, said).shape == (1, 8)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("acre RUN", "ACRe needs"),
        ("lexicon RUN --message 1", "picks from no board"),
        ("eval RUN --game ref", "either names items or picks them"),
        ("serve RUN", "no board for the listener"),
        ("learn --game reconstruction --world attributes --out OUT", "no board for the listener"),
        ("play --speaker simulated --listener RUN", "no board for the listener"),
        ("play --speaker RUN --listener RUN --game ref", "learned to name 8 values"),
        ("play --speaker RUN --listener RUN --board 4", "leave out board"),
        ("learn --world attributes --set values=1000 --out OUT", "only runs of the ref and"),
        ("train --world attributes --set attributes=7 --out OUT", "10,000,000 kinds"),
        ("train --set held_out=0.1 --out OUT", "not for world = 'shapeworld'"),
    ],
)
def test_what_cannot_work_is_refused(run, cli, tmp_path, command, message):
    words = [{"RUN": run.path, "OUT": tmp_path / "out"}.get(w, w) for w in command.split()]
    status, _, errors = cli(*words)
    assert (status, message in errors) == (2, True), errors
    assert not (tmp_path / "out").exists()


def test_own_players_and_students_play_it(run, tmp_path):
    class Literal(Player):
        def speak(self, board, targets, history):
            return board[0].name

        def listen(self, board, message, history):
            return [n for n, answer in enumerate(board) if answer.name[2:] in str(message)]

    class Matcher(Student):
        def __init__(self, features, symbols, length):
            super().__init__(features, symbols, length)
            self.query = torch.nn.Linear(length * symbols, features)

        def forward(self, boards, messages):
            return (boards * self.query(messages.flatten(1))[:, None]).sum(2)

    assert signalry.play(run, Literal(), trials=5).accuracy == 0  # it does not know the symbols
    assert len(signalry.play(Literal(), run, trials=5)[0].picks) == 2
    own = signalry.train(
        tmp_path, init=run, freeze="teacher", steps=30, agents={"student": Matcher}
    )
    assert own.results.accuracy.seen > 0.7


def test_on_shapeworld_the_student_names_colour_and_shape(tmp_path):
    settings = merge(TINY, {"game": "reconstruction"})
    for layout in dealt(build_run(RunConfig.resolve(None, settings)), "test", 30).layouts():
        colour, shape = layout["speaker_board"][0].split()
        right = [layout["listener_board"][place] for place in layout["listener_targets"]]
        assert right == [f"colour={colour}", f"shape={shape}"]
    result = signalry.train(tmp_path, **settings).results
    assert list(result.accuracy_by_attribute) == ["colour", "shape"]


def test_a_million_kinds_are_all_in_play():
    deal = dealt(built(attributes=6, values=10, held_out="a=a0 or a=a1"), "train")
    assert len(targets(deal)) > 2980  # 3,000 of 800,000 hold about 6 repeats
    assert deal.speaker.boards.sampled.pictures.sum(1).unique().tolist() == [6]


def test_a_tables_kinds_are_all_used_and_its_compounds_are_sampled(tmp_path):
    rows = (f"x{a},y{b}" for a, b in product(range(50), repeat=2))
    (tmp_path / "t.csv").write_text("\n".join(["a,b", *rows]))
    table = {"world": "table", "data": tmp_path / "t.csv", "game": "ref"}
    assert len(built(**table).dataset.concepts) == 2500
    with pytest.warns(signalry.SignalryWarning, match="compound concepts, .* sample of 2,000"):
        built(**table | {"game": "concept"})


@pytest.mark.parametrize("game", ["ref", "reconstruction"])
def test_targets_follow_zipfs_law_or_a_column(game, table):
    zipf = built(game=game, attributes=1, frequencies="zipf", held_out=0)
    column = built(game=game, held_out=0, **table)
    assert column.dataset.attributes.names == ["colour", "form"]  # agents do not see the counts
    for parts, weights in (
        (zipf, {f"a{n}": 1 / (n + 1) for n in range(4)}),
        (column, {str(n): n + 0.5 for n in range(6)}),
    ):
        expected = {name: 3000 * own / sum(weights.values()) for name, own in weights.items()}
        assert targets(dealt(parts, "test")) == pytest.approx(expected, abs=75)


@pytest.mark.parametrize(
    ("held_out", "names"),
    [
        ([0, 4], "04"),
        ("form=JUG", "14"),
        ("colour = black and white and not form=cup", "45"),
        (["0", "Colour=red and form=pot or form=jug and colour=black and white"], "024"),
    ],
)
def test_a_list_or_a_rule_decides_what_is_held_out(table, held_out, names):
    parts = built(held_out=held_out, game="ref", **table)
    boards = dealt(parts, "train", 200, hide_held_out=True).speaker.boards.names
    assert {name for board in boards for name in board} == set("012345") - set(names)
    for layout in dealt(parts, "validation", 200).layouts():
        board = layout["speaker_board"]
        target = board[layout["speaker_targets"][0]]
        assert layout["seen"] == (target not in names)
        assert board.count(target) == len(layout["speaker_targets"])


def test_a_share_is_held_out_by_the_split_seed():
    first, second = (built(values=10, held_out=0.07, split_seed=n).dataset for n in (0, 1))
    assert len(first.split.concepts) == len(second.split.concepts) == 7
    assert first.split.concepts != second.split.concepts


def test_a_game_of_sets_holds_out_the_concepts_that_are_named():
    names = ["a=a0 or b=b1", "not a=a2"]
    assert sorted(built(game="concept", held_out=names).dataset.split.concepts) == names


def test_with_nothing_held_out_unseen_figures_are_undefined(cli, tmp_path):
    flags = as_flags(SMALL | {"held_out": 0})
    result = json.loads(cli("train", "--out", tmp_path / "run", "--json", *flags)[1])
    assert result["accuracy"]["unseen"] is result["topsim"]["hamming"] is None
    assert {"accuracy.unseen", "topsim.hamming"} <= result["undefined"].keys()
    assert cli("report", tmp_path / "run", "--out", tmp_path / "report.html")[0] == 0


def test_values_that_the_student_could_never_name_are_warned_of():
    with pytest.warns(signalry.SignalryWarning, match="2 of the 10 values are only in held-out"):
        built(attributes=1, values=10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"held_out": 1}, "a share from 0 to below 1"),
        ({"held_out": 0.9}, "leaves 0 of the 6 kinds"),
        ({"held_out": ["mug"]}, "there is no item 'mug'"),
        ({"held_out": "size=big"}, "no attribute 'size'; there are colour, form"),
        ({"held_out": "form=mug"}, "no item has form=mug"),
        ({"held_out": "form=cup and form=jug"}, "no item fits"),
        ({"held_out": "cup", "game": "concept"}, "no concept 'cup'"),
        ({"frequencies": "zipff"}, "it should be 'uniform', 'zipf', or an attribute"),
        ({"frequencies": "form"}, "the form of '0' is 'cup'; a frequency should be a number"),
    ],
)
def test_a_bad_choice_is_refused(table, settings, message):
    with pytest.raises(signalry.SignalryError, match=message):
        built(**table | settings)


def test_a_ref_run_in_this_world_can_be_tested_on_a_game_of_sets(tmp_path):
    run = signalry.train(tmp_path, **SMALL | {"game": "ref"})
    assert "conjunction" in run.evaluate(game="concept").accuracy_by_type
    assert signalry.play(run, "simulated", trials=3, board=3)[0].speaker_board[0][0] == "a"
