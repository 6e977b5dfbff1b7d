"""Pairs who play many trials together, and so have a history."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from signalry.core.random import numpy_stream
from signalry.games.boards import Deal
from signalry.games.dealing import Dealer
from signalry.games.game import Game
from signalry.games.play import Recording, play
from signalry.games.player import Player, Turn
from signalry.records.live import Layout
from signalry.records.trial import Trial
from signalry.worlds.dataset import Dataset

Games = Mapping[str, Sequence[Layout] | Sequence[Trial]]  # each pair's trials, in order
_AT_ONCE = 250  # pairs
_AS_RECORDED = ("speaker", "repetition", "condition")


def deal_games(
    game: Game, dealer: Dealer, trials: int, repetitions: int, *name: int | str
) -> Games:
    """A board for each pair, until there are `trials` in all. The last game may be cut short.

    `name` is that of the random stream.
    """
    games: dict[str, list[Layout]] = {}
    boards, order = dealer.trials(*name), numpy_stream(*name, "order")
    while trials:
        layouts = game.repeated(next(boards), repetitions, order)[:trials]
        games[str(len(games) + 1)] = layouts
        trials -= len(layouts)
    return games


def play_games(
    speaker: Player | None,
    listener: Player,
    dataset: Dataset,
    games: Games,
    turn: Turn,
    *,
    remember: bool = True,
) -> Iterator[Trial]:
    """Each pair's trials, pair by pair. With no `speaker`, recorded trials speak for themselves.

    Pairs play side by side, unless a player might keep a memory of its own.
    """
    pairs = list(games)
    at_once = _AT_ONCE if listener.batched and (speaker is None or speaker.batched) else 1
    for start in range(0, len(pairs), at_once):
        histories: dict[str, list[Trial]] = {pair: [] for pair in pairs[start : start + at_once]}
        mentions: Counter[tuple[str, str]] = Counter()
        for step in range(max(len(games[pair]) for pair in histories)):
            for some in _by_board_size({p: games[p][step] for p in histories if games[p][step:]}):
                layouts = list(some.values())
                played = play(
                    speaker or Recording(cast(list[Trial], layouts)),
                    listener,
                    Deal.of(dataset, layouts),
                    turn._replace(histories=[histories[pair] for pair in some if remember]),
                )
                for (pair, layout), trial in zip(some.items(), played.trials(), strict=True):
                    target = pair, trial.target
                    mentions[target] += 1
                    fields: dict[str, Any] = {"repetition": mentions[target]}
                    if speaker is None:
                        fields = {name: getattr(layout, name) for name in _AS_RECORDED}
                    histories[pair].append(replace(trial, pair=pair, **fields))
        for history in histories.values():
            yield from history


def _by_board_size(layouts: Mapping[str, Layout | Trial]) -> list[dict[str, Layout | Trial]]:
    groups: dict[tuple[int, int], dict[str, Layout | Trial]] = defaultdict(dict)
    for pair, one in layouts.items():
        groups[len(one.speaker_board), len(one.listener_board)][pair] = one
    return list(groups.values())
