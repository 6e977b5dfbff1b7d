import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from signalry.games.reference import ReferenceGame
from signalry.games.sets import SetGame
from signalry.worlds.shapeworld.concepts import FORMULAS, NUMBERS
from support import CANVAS, rng, shape_dataset

DATASETS = {single: shape_dataset(single_objects=single) for single in (False, True)}


def deal(game, pool=0, games=4, seed=0):
    batches = game.batches(DATASETS[game.single_objects], "train", CANVAS, pool=pool)
    return batches.deal(range(games), rng(seed))


def images(side, game, targets):
    inputs = side.boards.inputs(CANVAS)
    pictures, index = inputs.pictures, inputs.index[game][side.targets[game] == targets]
    return [(pictures.patches[i].numpy().tobytes(), *pictures.corners[i].tolist()) for i in index]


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
