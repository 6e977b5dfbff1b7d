"""Opens the players from outside a study, such as hosted models, whom people are to meet."""

from collections.abc import Collection

import numpy as np

from signalry.agents.emergent.settings import SYSTEMS
from signalry.agents.hosted.player import HostedPlayer
from signalry.agents.hosted.settings import Limits
from signalry.core import SignalryError
from signalry.experiments.folders import stored_player
from signalry.experiments.people.settings import LiveSettings
from signalry.experiments.players import open_player
from signalry.experiments.studies.config import CONTROL, StudyConfig
from signalry.live.host import Guest, Host, Opponent, Task
from signalry.live.item_host import ItemHost
from signalry.records.live import INSTRUCTIONS

_SETTING = "live.play_with"


def invite(
    host: ItemHost, settings: LiveSettings, config: StudyConfig, *, known: Collection[str]
) -> None:
    """Adds the host's guests, and tries those that are not `known` from the last start.

    So a wrong address or key is refused at once, yet an outage does not prevent a restart.
    """
    game, dataset = host.rules.scoring, host.dataset
    for name in settings.guests:
        # A reply may quote a person, so none is cached where `forget` could not reach it.
        player = open_player(
            _SETTING, name, config, dataset, game, cache=False, seconds=settings.model_seconds
        )
        # Under a system's name, its trials would train that system.
        if player.title in {*SYSTEMS, CONTROL, INSTRUCTIONS, *host.guests}:
            raise SignalryError(
                f"{_SETTING}: trials are stored under a player's name, and {player.title!r:.60} "
                "is taken; rename that player, or leave it out"
            )
        threads = Limits.from_environment().concurrency if isinstance(player, HostedPlayer) else 1
        host.guests[player.title] = Guest(player, name, threads)
        if name not in known:
            _try_both_roles(host, player.title)
        if folder := stored_player(name)[0]:
            folder.note_guest()


def _try_both_roles(host: Host, name: str) -> None:
    opponent, layout = Opponent(name, name), host.deal(np.random.default_rng())
    [said] = host.speak(opponent, [Task(layout)])
    if not isinstance(said.message, str):
        raise SignalryError(
            f"{_SETTING}: {name} sends symbols, and people in a study use words; to play with a "
            "run's agents, serve the run's own folder"
        )
    host.listen(opponent, [Task(layout, said.message or "this one")])
