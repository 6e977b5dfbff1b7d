"""Learns both roles from success and failure."""

from collections.abc import Callable, Sequence
from functools import partial
from math import cos, log, pi

import numpy as np
import torch
from torch import Tensor

from signalry.agents.language.agent import log_listening
from signalry.agents.language.model import Model
from signalry.core import SignalryError
from signalry.core.errors import DivergedError
from signalry.core.random import seeded
from signalry.games.boards import as_sets
from signalry.learning.examples import (
    Example,
    Examples,
    batches_by_board,
    batches_by_role,
    parts_by_board,
    parts_by_role,
)
from signalry.learning.settings import FeedbackSettings


def feedback_losses(log_now: Tensor, examples: Sequence[Example], largest_weight: float) -> Tensor:
    """-c * r * log P(a) for each example.

    A failure's c is the importance weight P_now / P_then, clipped and detached. It shrinks as the
    action grows unlikely, which keeps failures from driving the loss without bound.
    """
    failed = torch.tensor([example.failed_at is not None for example in examples])
    log_then = torch.tensor([example.failed_at or 0.0 for example in examples])
    weights = (log_now.detach() - log_then).clamp_max(log(largest_weight)).exp()
    return torch.where(failed, weights, -1) * log_now


def _sets(examples: Sequence[Example]) -> Tensor:
    return as_sets([e.places for e in examples], len(examples[0].board))[:, None]


def _log_listening(model: Model, examples: Sequence[Example]) -> Tensor:
    heard = model.listening([e.board for e in examples], [[e.utterance] for e in examples])
    return log_listening(model, heard, _sets(examples))[:, 0]


def _log_speaking(model: Model, examples: Sequence[Example]) -> Tensor:
    boards, utterances = [e.board for e in examples], [[e.utterance] for e in examples]
    return model.speaking(boards, _sets(examples), utterances)[:, 0]


def accumulate_gradient(model: Model, batch: Examples, settings: FeedbackSettings) -> None:
    """Adds the gradient of the mean of the two roles' mean losses."""
    parts = parts_by_board if settings.by_board else parts_by_role
    for part in parts(batch, model.boards_at_once):
        losses = []
        for score, examples, count, weight in (
            (_log_listening, part.listening, len(batch.listening), 1),
            (_log_speaking, part.speaking, len(batch.speaking), settings.speaking_weight),
        ):
            if examples:
                each = feedback_losses(score(model, examples), examples, settings.largest_weight)
                losses.append(weight * each.sum() / (2 * count))
        torch.autograd.backward(losses)


def fit(
    model: Model,
    examples: Examples,
    validate: Callable[[], float],
    settings: FeedbackSettings,
    seed: int,
) -> None:
    """Trains `model`, and leaves it with the weights of the epoch that validated best."""
    roles = [
        [example for example in role if model.tokens(example.utterance) <= settings.max_tokens]
        for role in (examples.listening, examples.speaking)
    ]
    if not all(roles):
        raise SignalryError("every utterance is longer than learning.max_tokens; raise it")
    draw = batches_by_board if settings.by_board else batches_by_role
    batches, in_one_pass = draw(Examples(*roles), settings.batch, seed)
    updates = max(settings.least_updates, in_one_pass)
    names, weights = list(model.weights()), list(model.weights().values())
    optimiser = torch.optim.AdamW(
        weights, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, partial(_cosine, settings.cosine_updates)
    )
    best, best_epoch, kept = -np.inf, 0, []
    for epoch in range(settings.epochs):
        model.train()
        with seeded(seed, "dropout", epoch):
            mean = [weight.detach().clone() for weight in weights]
            for update in range(1, updates + 1):
                optimiser.zero_grad()
                accumulate_gradient(model, next(batches), settings)
                if not torch.nn.utils.clip_grad_norm_(weights, settings.clip).isfinite():
                    updated = bool(epoch) or update > 1
                    raise DivergedError("the gradient turned NaN or infinite", updated=updated)
                optimiser.step()
                schedule.step()
                for kept_mean, weight in zip(mean, weights, strict=True):
                    kept_mean.lerp_(weight.detach(), 2 / (update + 1) if settings.average else 1)
        restore(model, dict(zip(names, mean, strict=True)))
        if (accuracy := validate()) >= best:
            best, best_epoch, kept = accuracy, epoch, mean
        if epoch - best_epoch >= settings.patience:
            break
    restore(model, dict(zip(names, kept, strict=True)))
    with torch.no_grad():  # validation only listens, so it can miss a speaker that has diverged
        some = next(parts_by_role(Examples(speaking=roles[1]), model.boards_at_once))
        if _log_speaking(model, some.speaking).isnan().any():
            raise DivergedError("the speaker's log-probabilities turned NaN")


def _cosine(length: int, done: int) -> float:
    return (1 + cos(pi * min(done / length, 1))) / 2 if length else 1


def restore(model: Model, weights: dict[str, Tensor]) -> None:
    model.train()  # tells the model that what it has cached is about to go stale
    with torch.no_grad():
        for name, weight in model.weights().items():
            weight.copy_(weights[name])
    model.train(False)
