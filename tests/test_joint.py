from itertools import product

import pytest
import torch

from signalry.agents.joint import joint, likeliest_sets, margins, set_log_probability
from support import rng

LOGITS = 3 * torch.randn(50, 6, generator=rng())
EVERY_SET = torch.tensor(list(product([False, True], repeat=6)))


@pytest.mark.parametrize("count", [1, 5, 64, 100])
def test_the_search_finds_what_trying_every_set_finds(count):
    scores = set_log_probability(LOGITS[:, None], EVERY_SET)
    torch.testing.assert_close(scores.exp().sum(1), torch.ones(50))
    expected = EVERY_SET[scores.argsort(1, descending=True)[:, :count]]
    assert torch.equal(likeliest_sets(LOGITS, count), expected)


def test_a_listener_alone_gets_its_own_logits_back():
    sets = likeliest_sets(LOGITS, 64)
    torch.testing.assert_close(margins(sets, set_log_probability(LOGITS[:, None], sets)), LOGITS)


def test_the_positive_margins_are_the_set_with_the_best_joint_score():
    sets = likeliest_sets(LOGITS, 8)
    speaker = 5 * torch.randn(50, 8, generator=rng(1))
    scores = joint(set_log_probability(LOGITS[:, None], sets), speaker, 0.5)
    picks = margins(sets, scores) > 0
    assert torch.equal(picks, sets[torch.arange(50), scores.argmax(1)])
    assert not torch.equal(picks, LOGITS > 0)
