"""The one function that plays: evaluation, a study's rounds, cross-play and replay all call it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor

from signalry.core.device import CPU
from signalry.core.random import stream
from signalry.games.boards import Boards, Deal, as_places
from signalry.games.game import Game
from signalry.games.player import Picks, Player, Said, Turn
from signalry.records.trial import Trial
from signalry.worlds.dataset import Dataset


@dataclass(frozen=True)
class Played:
    """A batch of finished trials. Records are made only on demand, since tests play millions."""

    game: Game
    deal: Deal
    speaker: str
    listener: str
    said: list[Said]
    picks: Picks

    @property
    def success(self) -> Tensor:
        return self.game.success(self.picks.places, self.deal.listener.targets)

    @property
    def accuracy(self) -> Tensor:
        return self.game.accuracy(self.picks.places, self.deal.listener.targets)

    def trials(self) -> list[Trial]:
        chances: Sequence[float | None] = self.picks.log_probabilities or []
        outcomes = self.game.outcomes(self.picks.places, self.deal.listener.targets)
        picked = as_places(self.picks.places)
        for role, errors in (
            ("speaker", {row: said.error for row, said in enumerate(self.said) if said.error}),
            ("listener", self.picks.errors),
        ):
            for row, (reason, reply) in errors.items():
                why = f"{role}: {reason or 'it gave no move that could be read'}"
                picked[row] = []
                outcomes[row] = {
                    "outcome": "error",
                    "error_reason": why,
                    "error_reply": reply or None,
                }
        rows = zip(
            self.deal.layouts(),
            self.said,
            picked,
            chances or [None] * len(self.said),
            outcomes,
            strict=True,
        )
        return [
            Trial(
                game=self.game.title,
                speaker=self.speaker,
                listener=self.listener,
                message=message if isinstance(message, str) else cast(Any, list(message)),
                message_log_probability=message_chance,
                picks=picks,
                pick_log_probability=pick_chance,
                **layout,
                **outcome,
            )
            for layout, (message, message_chance, _), picks, pick_chance, outcome in rows
        ]


def play(speaker: Player, listener: Player, deal: Deal, turn: Turn) -> Played:
    """The speaker gets its own boards and targets. The listener gets its own, and the messages."""
    said = speaker.speak_batch(*deal.speaker, turn)
    if any(one.error for one in said):
        picks = _listen_where_spoken(listener, deal.listener.boards, said, turn)
    else:
        picks = listener.listen_batch(deal.listener.boards, [one.message for one in said], turn)
    picks = picks._replace(places=picks.places.to(deal.listener.targets.device))
    return Played(turn.game, deal, speaker.title, listener.title, said, picks)


def _listen_where_spoken(listener: Player, boards: Boards, said: list[Said], turn: Turn) -> Picks:
    """Where the speaker gave no message, the listener is not asked, since that may cost money."""
    places = torch.zeros(boards.numbers.shape, dtype=torch.bool)
    if not (rows := [row for row, one in enumerate(said) if not one.error]):
        return Picks(places)
    sampled = boards.sampled and replace(boards.sampled, index=boards.sampled.index[rows])
    picks = listener.listen_batch(
        replace(boards, numbers=boards.numbers[rows], sampled=sampled),
        [said[row].message for row in rows],
        turn._replace(histories=turn.histories and [turn.histories[row] for row in rows]),
    )
    places[rows] = picks.places.cpu()
    chances = dict(zip(rows, picks.log_probabilities or (), strict=False))
    errors = {rows[row]: error for row, error in picks.errors.items()}
    return Picks(places, list(map(chances.get, range(len(said)))), errors)


class Recording(Player):
    """Says what was said in some trials."""

    batched = True

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._said = [Said(trial.message) for trial in trials]

    def speak_batch(self, boards: Boards, targets: Tensor, turn: Turn) -> list[Said]:
        return self._said


def replay(game: Game, dataset: Dataset, listener: Player, trials: Sequence[Trial]) -> list[bool]:
    """For each trial that others have played, whether this listener succeeds with its message."""
    by_size = defaultdict(list)
    for number, trial in enumerate(trials):
        by_size[len(trial.speaker_board), len(trial.listener_board)].append(number)
    right: dict[int, bool] = {}
    for numbers in by_size.values():
        some, turn = [trials[number] for number in numbers], Turn(game, stream(CPU, "replay"))
        played = play(Recording(some), listener, Deal.of(dataset, some), turn)
        right.update(zip(numbers, played.success.tolist(), strict=True))
    return [right[number] for number in range(len(trials))]
