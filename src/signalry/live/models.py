"""The deployed models' moves, made in batches and off the event loop."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from math import isfinite

from signalry.games.player import Said
from signalry.live.batching import Batcher
from signalry.live.host import Host, Opponent, Picked
from signalry.records.live import LiveTrial, Round

_log = logging.getLogger(__name__)


class DeployedModels:
    def __init__(self, host: Host, round: Round, *, seconds: float) -> None:
        self._host, self._seconds = host, seconds
        self._load(round)
        self.round = round
        self._batcher = Batcher(self._answer, patience=0.02, largest=64)

    def close(self) -> None:
        self._batcher.close()

    async def start_round(self, round: Round) -> None:
        """Play goes on in the old round until all of the new one's models have loaded."""
        await self._batcher.between_batches(lambda: self._load(round))
        self.round = round

    async def move(self, trial: LiveTrial) -> Said | Picked | None:
        """Returns None if the model fails or takes too long. No move is invented for it."""
        try:
            return await asyncio.wait_for(self._batcher(trial), self._seconds)
        except Exception as error:
            _log.error("The model %s failed in trial %s: %r", trial.version, trial.id, error)
            return None

    def _load(self, round: Round) -> None:
        for system, deployed in round.systems.items():
            self._host.load(Opponent(system, deployed.version))

    def _answer(self, trials: Sequence[LiveTrial]) -> list[Said | Picked | Exception]:
        batches = defaultdict(list)
        for trial in trials:
            batches[trial.system, trial.version, trial.role].append(trial)
        answers: dict[str, Said | Picked | Exception] = {}
        for batch in batches.values():
            answers |= dict(zip((trial.id for trial in batch), self._play(batch), strict=True))
        return [answers[trial.id] for trial in trials]

    def _play(self, trials: Sequence[LiveTrial]) -> list[Said | Picked | Exception]:
        first, layouts = trials[0], [trial.layout for trial in trials]
        opponent = Opponent(str(first.system), str(first.version))
        moves: Sequence[Said | Picked]
        try:
            if first.role == "speaker":
                moves = self._host.speak(opponent, layouts)
            else:
                moves = self._host.listen(opponent, layouts, [t.message or "" for t in trials])
            if len(moves) != len(trials):
                raise ValueError(f"it made {len(moves)} moves in {len(trials)} trials")
            return list(map(_checked, moves))
        except Exception as error:
            if len(trials) == 1:
                return [error]
            # Retry one by one, so that one player's message cannot fail the others' trials.
            return [answer for trial in trials for answer in self._play([trial])]


def _checked(move: Said | Picked) -> Said | Picked:
    if not isfinite(move.log_probability or 0):
        raise ValueError("its scores are not finite")
    if isinstance(move, Said) and isinstance(move.message, str) and not move.message.strip():
        raise ValueError("it said nothing")
    return move
