"""What a player agrees to. Nobody's words go to a hosted model that their text left out.

An address on this machine is no exception, since a tunnel or a proxy may stand behind it.
"""

import json

from signalry.core import SignalryError
from signalry.core.address import Address, is_url
from signalry.experiments.people.settings import CONSENT, LiveSettings
from signalry.records.live import Person

_HOSTED = (
    "Your partner may be a language model that runs at {hosts}. What you type and pick is then "
    "sent there, without your participant id. Whoever runs that service may keep a copy, which we "
    "may be unable to delete."
)


def hosts(players: list[str]) -> list[str]:
    """Where the hosted models among these players are."""
    return sorted({Address.of("live.play_with", name).host for name in filter(is_url, players)})


def text(settings: LiveSettings) -> str:
    """The researcher's own text as it is, or else the default with every host named in it."""
    named = hosts(settings.guests)
    if settings.consent != CONSENT or not named:
        return settings.consent
    *first, last = CONSENT.split("\n\n")
    return "\n\n".join([*first, _HOSTED.format(hosts=" or ".join(named)), last])


def check_covers_hosts(settings: LiveSettings) -> None:
    named = hosts(settings.guests)
    missing = [host for host in named if host not in map(str.lower, settings.consent_covers)]
    if missing and settings.consent != CONSENT:
        raise SignalryError(
            f"live.play_with sends what players type to {' and '.join(missing)}, and live.consent "
            "is your own text. Make sure that it says so, and confirm that with the line "
            f"consent_covers = {json.dumps(named)} under [live] in your config file"
        )


def is_due(player: Person, settings: LiveSettings, digest: str) -> bool:
    """Whether they could meet a hosted model, yet agreed to another text than that of `digest`."""
    if player.ending or player.consent_digest == digest:
        return False
    own = settings.guests if player.queued else settings.of(player.condition).play_with
    return any(map(is_url, own))
