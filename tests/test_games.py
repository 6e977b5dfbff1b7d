from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from signalry.custom import Item
from signalry.games.builtin import ReferenceGame, SetGame
from signalry.worlds.shapeworld.concepts import FORMULAS, NUMBERS
from signalry.worlds.split import SplitPlan
from signalry.worlds.world import dataset_of
from support import CANVAS, rng, shape_dataset

DATASETS = {single: shape_dataset(single_objects=single) for single in (False, True)}


def deal(game, pool=0, games=4, seed=0):
    batches = game.batches(DATASETS[game.single_objects], "train", CANVAS, pool=pool)
    return batches.deal(range(games), rng(seed))


def images(side, game, targets):
    inputs = side.boards.inputs(CANVAS)
    pictures, index = inputs.pictures, inputs.index[game][side.targets[game] == targets]
    return [(pictures.patches[i].numpy().tobytes(), *pictures.corners[i].tolist()) for i in index]


@settings(max_examples=20)
@given(st.integers(1, 12), st.floats(0, 1), st.sampled_from([0, 3]), st.integers(0, 99))
def test_boards_follow_the_concept_and_share_only_what_they_should(size, share, pool, seed):
    new = round(size * share)
    dealt = deal(SetGame("concept", size, size, new / size), pool, seed=seed)
    for game, concept in enumerate(dealt.concepts()):
        for side in (dealt.speaker, dealt.listener):
            truth = FORMULAS[NUMBERS[concept.name]].extension[side.boards.numbers[game].numpy()]
            assert side.targets[game].tolist() == truth.tolist()
        for targets in (True, False):
            told = images(dealt.speaker, game, targets)
            heard = images(dealt.listener, game, targets)
            assert len(told) == len(heard) == size
            assert sum(image not in told for image in heard) == new


@pytest.mark.parametrize(("forced", "copies"), [(False, 5), (True, 1)])
def test_the_ref_game_has_one_target_image(forced, copies):
    dealt = deal(ReferenceGame(5, many_picks=not forced))
    for game in range(4):
        targets = images(dealt.listener, game, True)
        assert (len(targets), len(set(targets))) == (copies, 1)
        assert targets == images(dealt.speaker, game, True)
        assert len(set(images(dealt.listener, game, False))) == 5


def test_always_choosing_the_first_place_scores_chance():
    game = ReferenceGame(4)
    targets = deal(game, pool=3, games=3000).listener.targets
    accuracy = game.accuracy(game.picks(torch.zeros(3000, 5)), targets).mean()
    assert accuracy == pytest.approx(1 / 5, abs=0.03)


def test_scoring_is_per_image_unless_choice_is_forced():
    scores = torch.tensor([[2.0, 1, -1, -1]])
    targets = torch.tensor([[False, True, False, False]])
    free, forced = SetGame("setref", 2, 2, 0), ReferenceGame(3)
    assert free.accuracy(free.picks(scores), targets).item() == 0.75
    assert forced.accuracy(forced.picks(scores), targets).item() == 0
    assert forced.loss(scores, targets).item() == pytest.approx(-scores.softmax(1)[0, 1].log())


@pytest.mark.parametrize("held_out", [False, True])
@pytest.mark.parametrize("kinds", [3, 8])
def test_a_board_of_named_items_repeats_no_item_and_a_kind_only_if_it_must(kinds, held_out):
    items = [Item(f"{kind} {n}", {"kind": kind}) for kind in range(kinds) for n in range(10)]
    dataset = dataset_of(items, None, SplitPlan(0, True, 4, of_concepts=False), "items")
    layouts = ReferenceGame(4).dealer(dataset, held_out=held_out).deal(2000, rng())
    for one in layouts:
        assert sorted(one.speaker_board) == sorted(set(one.listener_board))
        assert len(set(map(dataset.kind, one.speaker_board))) == min(kinds, 5)
    targets = [one.speaker_board[one.speaker_targets[0]] for one in layouts]
    assert targets == [one.listener_board[one.listener_targets[0]] for one in layouts]
    side = dataset.part(held_out=held_out)
    assert Counter(targets) == pytest.approx(dict.fromkeys(side, 2000 / len(side)), rel=0.6)
    places = Counter((*one.speaker_targets, *one.listener_targets) for one in layouts)
    assert list(places.values()) == pytest.approx([80] * 25, abs=35)


def test_the_same_stream_deals_the_same_trials_and_no_other_does():
    dealer = ReferenceGame().dealer(DATASETS[True], held_out=False)
    first, again, other = (list(islice(dealer.trials(seed), 40)) for seed in (0, 0, 1))
    assert first == again
    singles = [dealer(np.random.default_rng(seed)) for seed in (0, 0, 2**32, 2**100)]
    assert singles[0] == singles[1]
    assert len({tuple(one.speaker_board) for one in first + other + singles}) == 83
