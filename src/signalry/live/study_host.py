"""A study's systems as partners for people."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from statistics import mode

from signalry.agents.emergent.settings import SYSTEMS
from signalry.agents.language.compact_family import CompactFamily
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.build import StudyParts
from signalry.experiments.studies.config import StudyConfig
from signalry.experiments.studies.rounds import Rounds
from signalry.experiments.studies.versions import load_agent, version_name
from signalry.games.dealing import Dealer
from signalry.games.player import Player
from signalry.games.reference import ReferenceGame
from signalry.live.advancing import deployment
from signalry.live.host import Opponent
from signalry.live.item_host import ItemHost
from signalry.records.live import Deployment, Message, Round
from signalry.store import TrialStore
from signalry.worlds.boards import GivenBoards
from signalry.worlds.dataset import Dataset


class StudyHost(ItemHost):
    def __init__(self, folder: StudyFolder, parts: StudyParts) -> None:
        config, game, dataset = parts.config, parts.game, parts.dataset
        dealer = _recorded_dealer(folder, dataset) if config.recorded else None
        super().__init__(game, dataset, config.board, dealer)
        self._parts = parts
        # Trials that were dealt before a new round still need the models of the last.
        self._agent = lru_cache(2 * (len(SYSTEMS) + 1))(partial(load_agent, folder, parts))

    def warm_up(self, items: Sequence[str], *, everything: bool = False) -> None:
        # The first word that is in no cache loads a tangram study's text encoder.
        self._parts.family.fresh(self._parts.config.seed, ["qzxv"])
        super().warm_up(items, everything=everything)

    def preparation(self, message: Message) -> Callable[[], object] | None:
        family = self._parts.family
        return family.preparation(str(message)) if isinstance(family, CompactFamily) else None

    def load(self, opponent: Opponent) -> Player:
        return super().load(opponent) if opponent.system in self.guests else self._agent(*opponent)


def first_round(folder: StudyFolder, config: StudyConfig, parts: StudyParts) -> Round:
    """Trains a new study's first model, unless people are to play its seed trials."""
    if not folder.finished:
        folder.start_or_resume(config, lambda: Rounds(folder, parts), resume=folder.started)
    config = folder.as_played()
    if config.seed_from == "people":
        return Round(number=0, systems={})
    systems: dict[str, Deployment] = {
        system: deployment(folder, system, version_name(system, config.rounds))
        for system in config.systems
    }
    return Round(number=config.rounds + 1, systems=systems)


def _recorded_dealer(folder: StudyFolder, dataset: Dataset) -> Dealer:
    """Deals the boards that the systems learned on, since they may know no other items.

    Only those of the commonest size are dealt, so that every repeated game is equally long.
    """
    with TrialStore(folder.database) as store:
        heard = store.trials(role="listener", purpose="play")
    size = mode(len(trial.listener_board) for trial in heard)
    boards = sorted(
        {tuple(sorted(t.listener_board)) for t in heard if len(t.listener_board) == size}
    )
    given = GivenBoards([[dataset.numbers[name] for name in board] for board in boards])
    return ReferenceGame(size - 1).dealer_from(dataset, given)
