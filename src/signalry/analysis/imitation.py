"""ACRe's small networks, each of which imitates the teacher on one primitive or one operator.

Messages are (count, length) symbols, padded with the end mark.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from signalry.agents.emergent.channel import END

_EMBEDDING, _HIDDEN = 50, 100
_LEARNING_RATE = 1e-2


class Imitator(nn.Module):
    """A GRU language model that is conditioned on `arity` other messages."""

    def __init__(self, arity: int, width: int, length: int) -> None:
        super().__init__()
        self.length = length
        self.embed = nn.Embedding(width, _EMBEDDING)
        self.decoder = nn.GRU(_EMBEDDING, _HIDDEN, batch_first=True)
        self.logits = nn.Linear(_HIDDEN, width)
        if arity:
            self.encoder = nn.GRU(_EMBEDDING, _HIDDEN, batch_first=True)
            self.join = nn.Linear(arity * _HIDDEN, _HIDDEN)

    def loss(self, arguments: Tensor, messages: Tensor) -> Tensor:
        """Cross-entropy per message, with its end mark. `arguments` is (count, arity, length)."""
        previous = pad(messages[:, :-1], (1, 0), value=END)
        states, _ = self.decoder(self.embed(previous), self._start(arguments))
        losses = cross_entropy(self.logits(states).transpose(1, 2), messages, reduction="none")
        sent = pad(messages[:, :-1] != END, (1, 0), value=True)
        return (losses * sent).sum() / len(messages)

    @torch.no_grad()
    def sample(self, arguments: Tensor, rng: torch.Generator) -> Tensor:
        state = self._start(arguments)
        symbols = [torch.full((len(arguments), 1), END)]
        for _ in range(self.length):
            output, state = self.decoder(self.embed(symbols[-1]), state)
            symbols.append(self.logits(output[:, 0]).softmax(1).multinomial(1, generator=rng))
        drawn = torch.cat(symbols[1:], 1)
        return drawn.masked_fill((drawn == END).cumsum(1) > 0, END)

    def _start(self, arguments: Tensor) -> Tensor:
        count, arity, _ = arguments.shape
        if not arity:
            return torch.zeros(1, count, _HIDDEN)
        _, read = self.encoder(self.embed(arguments.flatten(0, 1)))
        return torch.tanh(self.join(read.view(1, count, -1)))


def fit(
    batch: Callable[[], tuple[Tensor, Tensor]], width: int, steps: int, rng: torch.Generator
) -> Imitator:
    """An imitator trained on batches of arguments and of the teacher's messages for them."""
    _, arity, length = batch()[0].shape
    # Layers initialise from the global generator, whose state the caller must get back.
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(rng.get_state())
        model = Imitator(arity, width, length)
    optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        model.loss(*batch()).backward()
        optimiser.step()
        schedule.step()
    return model
