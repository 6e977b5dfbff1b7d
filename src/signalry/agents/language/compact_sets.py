"""The compact model, for games in which a description fits several images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from signalry.agents.language.compact import STATE, Compact, Vectors, prototypes
from signalry.agents.language.player import Board
from signalry.agents.language.settings import CompactSettings

_HIDDEN = 64
_EVIDENCE = 8


def _network(inputs: int, outputs: int, hidden: int = _HIDDEN) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class CompactForSets(Compact):
    """A word may count against an image, as after "not", so its weight depends on its context.

    The listener scores each image by such a sum of words, against a threshold that the words
    also set. The speaker scores each word by how well it fits the targets and the distractors.
    """

    many_picks = True

    def __init__(
        self,
        items: dict[str, int],
        features: Tensor,
        vectors: Vectors,
        sayable: Sequence[str],
        settings: CompactSettings,
    ) -> None:
        super().__init__(items, features, vectors, sayable, settings)
        self._size, state = settings.size, self.syntax.out_features
        self.image = _network(features.shape[1], settings.size)
        self.importance = _network(3 * state, 2)
        self.evidence = _network(2, _EVIDENCE, hidden=2 * _EVIDENCE)
        self.contrast = nn.Linear(2 * _EVIDENCE, _HIDDEN)
        self.history = nn.Linear(3 * state, _HIDDEN)
        self.next = _network(_HIDDEN, state + 1 + _EVIDENCE)
        del self.position

    def listening(self, boards: Sequence[Board], utterances: Sequence[Sequence[str]]) -> Tensor:
        numbers, vectors = self._read(utterances)
        windows = pad(numbers, (2, 0)).unfold(1, 3, 1)
        context = embedding(windows, self.syntax(vectors)).flatten(2)
        weights, thresholds = (self.importance(context) * (numbers > 0)[..., None]).split(1, 2)
        messages = (weights * embedding(numbers, self.word(vectors))).sum(1)
        scores = messages.view(len(boards), -1, self._size) @ self._see(boards).mT
        logits: Tensor = scores - thresholds.sum(1).view(len(boards), -1, 1)
        return logits

    def _encode_sets(self, boards: Sequence[Board], targets: Tensor) -> Tensor:
        """(sets, words, evidence). All words share one network, so it generalises to new pairs."""
        fits = (self._see(boards) @ self.word(self._known).T).tanh()
        shares = torch.stack([prototypes(fits, targets), prototypes(fits, ~targets)], 3)
        evidence: Tensor = self.evidence(shares.flatten(0, 1))
        return evidence

    def _lexicon(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Outputs gain a column for each sayable word, through which its evidence counts."""
        _, outputs, bias = super()._lexicon(vectors)
        return outputs, torch.cat([outputs, torch.eye(len(vectors), len(self._known))], 1), bias

    def _queries(
        self, encodings: Tensor, syntax: Tensor, numbers: Tensor, rows: Tensor, steps: Tensor
    ) -> Tensor:
        active, rows = rows.unique_consecutive(return_inverse=True)
        evidence = encodings if len(active) == len(encodings) else encodings.index_select(0, active)
        before = pad(numbers[active, : int(steps.max())], (2, 0))
        sayable = before.where(before < evidence.shape[1], 0)
        used = evidence.gather(1, sayable[..., None].expand(-1, -1, _EVIDENCE))
        said = torch.cat([embedding(before, syntax), used], 2) * (before > 0)[..., None]
        places = rows * before.shape[1] + steps
        last_two = embedding(before.flatten()[places[:, None] + torch.arange(2)], syntax[:, :STATE])
        so_far = embedding(places + 1, said.cumsum(1).flatten(0, 1))
        forms, meanings, used = so_far.split([STATE, self._size, _EVIDENCE], 1)
        contrast = self.contrast(torch.cat([embedding(rows, evidence.max(1).values), used], 1))
        history = self.history(torch.cat([last_two.flatten(1), forms], 1))
        state = self.next((history + contrast).tanh())
        wanted, repeat, weights = state.split([STATE, 1, _EVIDENCE], 1)
        spread = weights.new_zeros(before.numel(), _EVIDENCE).index_copy(0, places, weights)
        support = (spread.view(*before.shape, -1) @ evidence.mT).flatten(0, 1)
        return torch.cat([wanted, repeat * meanings, embedding(places, support)], 1)
