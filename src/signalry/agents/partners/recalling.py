"""Simulated partners for tangrams, who recall what people have called each one."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from signalry.agents.language.model import Board
from signalry.agents.language.roles import Utterance
from signalry.core import SignalryError
from signalry.core.random import choose, cumulative

# An item's descriptions, each in its wordings: the name alone, then with some of its parts.
Memory = Mapping[str, Sequence[Sequence[str]]]
Encode = Callable[[Sequence[str]], Tensor]

_SHARPNESS = 10.0  # of cosine similarity, wherever it becomes a probability
_PARTS_NAMED = 2
_ROLES = "LSRLSLSLSL"  # of every ten descriptions: five listen, four speak, one is reserved


class Memories(NamedTuple):
    listener: Memory
    speaker: Memory
    reserved: Memory  # for evaluation only, and exactly as people wrote them

    def texts(self) -> list[str]:
        return [text for memory in self for item in memory.values() for d in item for text in d]


def divide(descriptions: Mapping[str, Sequence[tuple[str, Sequence[str]]]]) -> Memories:
    """Deals each item's (name, parts) into three disjoint memories, the same in every study."""
    memories: dict[str, dict[str, list[list[str]]]] = {role: {} for role in "LSR"}
    for item, given in descriptions.items():
        if len(given) < len(memories):
            raise SignalryError(f"data: {item} has {len(given)} descriptions, and partners need 3")
        keys = [hashlib.sha256(f"{item} {n}".encode()).digest() for n in range(len(given))]
        for turn, (_, (whole, parts)) in enumerate(sorted(zip(keys, given, strict=True))):
            named = [part for part in parts if part not in whole][:_PARTS_NAMED]
            role, wordings = _ROLES[turn % len(_ROLES)], [whole]
            if named and role != "R":
                wordings.append(f"{whole} with {' and '.join(named)}")
            memories[role].setdefault(item, []).append(wordings)
    return Memories(*memories.values())


class _Recall:
    def __init__(self, memory: Memory, encode: Encode) -> None:
        self._encode = encode
        self._texts = {item: [t for d in known for t in d] for item, known in memory.items()}
        self._vectors = {item: encode(texts) for item, texts in self._texts.items()}

    def _fit(self, vectors: Tensor, item: str, ignoring: Tensor | None = None) -> Tensor:
        """How well each vector fits an item: a soft maximum over what the item was called."""
        similarity = _SHARPNESS * vectors @ self._vectors[item].T
        counted = torch.ones_like(similarity) if ignoring is None else ~ignoring
        return ((similarity.exp() * counted).sum(1) / counted.sum(1)).log()

    def _fits(self, vectors: Tensor, boards: Sequence[Board]) -> Tensor:
        """(boards, places): how well each board's vector fits each of its items."""
        where = defaultdict(list)
        for row, board in enumerate(boards):
            for place, item in enumerate(board):
                where[item].append((row, place))
        fits = torch.empty(len(boards), len(boards[0]))
        for item, cells in where.items():
            rows, places = torch.tensor(cells).T
            fits[rows, places] = self._fit(vectors.index_select(0, rows), item)
        return fits


class RecallingListener(_Recall):
    def listen(
        self, boards: Sequence[Board], messages: Sequence[str], rng: torch.Generator
    ) -> Tensor:
        heard = self._encode([text.lower() for text in messages])
        return self._fits(heard, boards)


class RecallingSpeaker(_Recall):
    """Says one of its descriptions, as often as it expects it to be understood on this board."""

    def __init__(self, memory: Memory, encode: Encode) -> None:
        super().__init__(memory, encode)
        self._own_fit = {}
        for item, known in memory.items():
            # A description always fits itself, so it is judged by the item's other ones.
            source = torch.tensor([n for n, wordings in enumerate(known) for _ in wordings])
            same = source[:, None] == source if len(known) > 1 else None
            self._own_fit[item] = self._fit(self._vectors[item], item, same)

    def speak(
        self, boards: Sequence[Board], targets: Tensor, rng: torch.Generator
    ) -> list[Utterance]:
        places = targets.int().argmax(1)
        items = [board[place] for board, place in zip(boards, places.tolist(), strict=True)]
        counts = [len(self._texts[item]) for item in items]
        rows = torch.arange(len(items)).repeat_interleave(torch.tensor(counts))
        vectors = torch.cat([self._vectors[item] for item in items])
        fits = self._fits(vectors, [boards[row] for row in rows.tolist()])
        own_places = torch.arange(len(rows)), places[rows]
        fits[own_places] = torch.cat([self._own_fit[item] for item in items])
        chances = pad_sequence(fits.softmax(1)[own_places].split(counts), batch_first=True)
        chosen = choose(rng, cumulative(chances), 1)[:, 0].tolist()
        return [Utterance(self._texts[item][n]) for item, n in zip(items, chosen, strict=True)]
