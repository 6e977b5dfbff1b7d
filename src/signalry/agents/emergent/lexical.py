"""A teacher whose symbols name the categories that it has learned to sort images into."""

import torch
from torch import Tensor, nn

from signalry.agents.emergent.channel import END, Channel, Signal
from signalry.agents.emergent.matching import match, prototypes
from signalry.agents.emergent.settings import AgentSettings
from signalry.agents.emergent.teachers import EmergentTeacher, TeacherOutput
from signalry.agents.encoders.build import AnyEncoder
from signalry.games.boards import Inputs

_FEWEST_CATEGORIES = 14
_GAIN = 3.0  # scores must change more than weights do, in the same number of updates
_CONTRAST_GAIN = 4.0
_END_BIAS = -2.0  # the end mark's initial bias, so that early messages are seldom cut short


class _Comparison(nn.Module):
    """A network shared by all categories. Each also gets the max-pooled features of them all."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.own = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden))
        self.others = nn.Linear(hidden, hidden)

    def forward(self, evidence: Tensor) -> Tensor:
        own: Tensor = self.own(evidence)
        return torch.relu(own + self.others(own.amax(1, keepdim=True)))


class LexicalTeacher(EmergentTeacher):
    """Finds a rule over its categories that fits its board, and names the categories in it.

    There is a category for each symbol, and each half of the encoder's features sorts an image
    into half of them. What the categories are, and what it means to name one at each position,
    is learned. Since all categories pass through the same networks, what it learns to say of one
    pair of them it can say of any pair.
    """

    def __init__(self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(encoder, channel)
        symbols = channel.width - 1
        categories = max(symbols, _FEWEST_CATEGORIES)
        self._shares = _halves(encoder.features)
        self.sortings = nn.ModuleList(map(nn.Linear, self._shares, _halves(categories)))
        self.names: Tensor
        self.register_buffer("names", _names(categories, symbols, channel.length), persistent=False)
        hidden = settings.hidden
        self.judging, self.wording = _Comparison(3, hidden), _Comparison(4, hidden)
        self.weight, self.threshold = nn.Linear(hidden, 1), nn.Linear(hidden, 1)
        self.naming = nn.Linear(hidden, channel.length)
        self.habit = nn.Linear(hidden, channel.length * channel.width)
        self.repetition = nn.Parameter(-torch.ones(channel.length))
        with torch.no_grad():
            self.habit.bias.view(channel.length, -1)[:, END] = _END_BIAS

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        parts = zip(self.sortings, self.see(boards).split(self._shares, 1), strict=True)
        categories = torch.cat([sorting(part).softmax(1) for sorting, part in parts], 1)
        means = prototypes(categories, boards, targets).mT
        contrast = _CONTRAST_GAIN * (means[..., :1] - means[..., 1:])
        evidence = torch.cat([2 * means, contrast], 2)
        judged = self.judging(evidence)
        weights = self.weight(judged)
        messages = channel.truncate_at_end(
            self._write(torch.cat([evidence, weights], 2), channel, rng)
        )
        if not self.training:
            return TeacherOutput(messages)
        rule = _GAIN * weights[..., 0]
        scores = match(categories, boards, rule) + _GAIN * self.threshold(judged.mean(1))
        return TeacherOutput(messages, scores, rule.abs().sum(1))

    def _write(self, evidence: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        states = self.wording(evidence)
        # Logits that belong to no category: they decide when to end, and break ties.
        base_logits = self.habit(states.amax(1)).unflatten(1, (channel.length, channel.width))
        naming = (_GAIN * self.naming(states).mT).to(base_logits.dtype)
        logits = base_logits.scatter_add(2, self.names.expand_as(naming), naming)
        said = torch.zeros_like(logits[:, 0])
        signals = []
        for own, repetition in zip(logits.unbind(1), self.repetition, strict=True):
            signals.append(channel.send(own + _GAIN * repetition * said, rng))
            if channel.settings.discrete:  # continuous vectors would feed back and explode
                said = said + signals[-1].vector
        return Signal.stacked(signals)


def _halves(total: int) -> list[int]:
    return [total // 2, total - total // 2]


def _names(categories: int, symbols: int, length: int) -> Tensor:
    """(length, categories): each one's symbol. With too few, positions spell out its digits."""
    digits = next((count for count in range(1, length) if symbols**count >= categories), length)
    units = symbols ** (torch.arange(length) % digits)
    return 1 + torch.arange(categories) // units[:, None] % symbols
