"""What crosses from speaker to listener, and how a gradient gets back."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from signalry.agents.settings import ChannelSettings
from signalry.worlds.sampling import uniform

END = 0  # real symbols count from 1


class Signal(NamedTuple):
    """What was sent at one position, or at several."""

    vector: Tensor
    log_probability: Tensor
    entropy: Tensor


@dataclass(frozen=True)
class Messages:
    vectors: Tensor  # (games, length, symbols + 1): one-hot if discrete; zero after the end mark
    lengths: Tensor  # (games,), without the end mark
    log_probability: Tensor  # (games,), with the end mark
    entropy: Tensor  # (games,): mean over the positions that were sent

    def symbols(self) -> list[tuple[int, ...]]:
        rows = zip(self.vectors.argmax(-1).tolist(), self.lengths.tolist(), strict=True)
        return [tuple(row[:length]) for row, length in rows]


class Channel(nn.Module):
    def __init__(self, settings: ChannelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.width = settings.vocabulary + 1
        self.length = settings.length

    def send(self, logits: Tensor, rng: torch.Generator) -> Signal:
        """Samples along the last axis, in evaluation too."""
        logits = logits.float()
        if not self.settings.discrete:
            certain = logits.new_zeros(logits.shape[:-1])
            return Signal(logits * (self.settings.kind == "continuous"), certain, certain)
        log_p = logits.log_softmax(-1)
        if self.training and (noise := self.settings.exploration):
            log_p = (log_p.exp() * (1 - noise) + noise / self.width).log()
        perturbed = log_p - uniform(rng, *log_p.shape).log().neg().log()
        chosen = perturbed.argmax(-1, keepdim=True)
        vector = torch.zeros_like(log_p).scatter_(-1, chosen, 1)
        if self.training and self.settings.kind == "gumbel":
            soft = (perturbed / self.settings.temperature).softmax(-1)
            vector = vector + (soft - soft.detach())
        return Signal(vector, log_p.gather(-1, chosen)[..., 0], -(log_p.exp() * log_p).sum(-1))

    def close(self, signals: Signal) -> Messages:
        """Cuts (games, length) signals at their first end mark, so that nothing follows it."""
        ended = (signals.vector[..., END] == 1) & self.settings.discrete
        marks = ended.cumsum(1)
        sent = marks == ended.long()  # no end mark before this position
        return Messages(
            signals.vector * sent[..., None],
            (marks == 0).sum(1) * (self.settings.kind != "none"),
            (signals.log_probability * sent).sum(1),
            (signals.entropy * sent).sum(1) / sent.sum(1),
        )

    def surrogate_loss(self, messages: Messages, losses: Tensor) -> Tensor:
        """The term whose gradient trains the speaker where none flows through the message."""
        if self.settings.kind != "reinforce":
            return losses.new_zeros(())
        losses = losses.detach()
        # Each game's baseline is the mean of the others, which keeps the estimate unbiased.
        baseline = (losses.sum() - losses) / (len(losses) - 1)
        bonus = self.settings.entropy_bonus * messages.entropy
        return ((losses - baseline) * messages.log_probability - bonus).mean()
