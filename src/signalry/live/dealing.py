"""Every random choice of a sitting: boards, targets, roles, systems and attention checks."""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np

from signalry.experiments.people.settings import LiveSettings
from signalry.live.host import Host
from signalry.records.live import Layout, LiveTrial, Person, Purpose, Round, Stint
from signalry.records.trial import ROLES, Role, other
from signalry.store.live import Change

_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # none is easily taken for another
_ONE_KEY = 9  # pictures whose number is a single key


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _rng() -> np.random.Generator:
    """New from the system's entropy each time: no seed or earlier trial foretells a target."""
    return np.random.default_rng(secrets.randbits(128))


class Dealer:
    """Returns new records, and changes nothing."""

    def __init__(self, host: Host, settings: LiveSettings) -> None:
        self._host, self._settings, self._rules = host, settings, host.rules

    def newcomer(self, participant: str | None, key: str, role: Role | None, now: float) -> Person:
        settings, name = self._settings, f"person-{secrets.token_hex(6)}"
        checks = _rng().choice(settings.trials, settings.attention_checks, replace=False)
        code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(8))
        return Person(
            id=name,
            participant=participant,
            key_digest=digest(key),
            consent_digest=digest(settings.consent),
            joined=now,
            code=settings.completion_code or code,
            roles=[role] if role else list(ROLES),
            table=name,
            checks_due=sorted(checks.tolist()),
        )

    def sends_to_lobby(self, *, someone_waits: bool) -> bool:
        # Each who is sent brings the next player along, so fewer than the share are sent.
        share = self._settings.pairs
        return share > 0 and (someone_waits or _rng().random() < share / (2 - share))

    def drill(self, player: Person, purpose: Purpose, round: Round) -> Change:
        """A trial whose message names its answer by number, so it suits any world."""
        rng = _rng()
        layout = self._host.deal(rng)
        places = min(len(layout.listener_board), _ONE_KEY)
        targets = sorted(rng.choice(places, 1 + self._rules.many_picks, replace=False).tolist())
        numbers = " and ".join(str(place + 1) for place in targets)
        wanted = f"pictures {numbers}" if len(targets) > 1 else f"picture {numbers}"
        layout = layout.but(
            speaker_board=layout.listener_board,
            speaker_targets=targets,
            listener_targets=targets,
            concept=None,
            seen=None,
        )
        trial = self._trial(layout, purpose, round).but(listener=player.id)
        if purpose == "practice":
            trial = trial.but(message=f"To practise, pick {wanted}.")
            player = player.but(practised=True)
        else:
            text = f"This is an attention check: pick {wanted}."
            trial = trial.but(message=text, allowed=self._settings.trial_seconds)
            player = player.but(checks_due=player.checks_due[1:])
        return Change([player.but(trial=trial.id)], [trial])

    def against_model(self, player: Person, round: Round) -> Change:
        rng = _rng()
        stint = self._stint(player, rng, round)
        if stint.system is None:
            # Each role meets all systems in a shuffled order, and then all again.
            due = [s for s in player.systems_to_meet.get(stint.role, []) if s in round.systems]
            system, *rest = due or rng.permutation(list(round.systems)).tolist()
            stint = stint.but(system=system)
            player = player.but(systems_to_meet=player.systems_to_meet | {stint.role: rest})
        speaks = stint.role == "speaker"
        tests = speaks and not self._rules.tutoring and rng.random() < self._settings.test_share
        trial = self._trial(stint.layout, "test" if tests else "play", round).but(
            system=stint.system,
            version=round.systems[str(stint.system)].version,
            role=other(stint.role),
            allowed=self._settings.speaker_seconds if speaks else self._settings.trial_seconds,
            **{stint.role: player.id},
        )
        return Change([player.but(trial=trial.id, stint=stint)], [trial])

    def between(self, pair: Sequence[Person], round: Round) -> Change:
        stint = self._stint(pair[0], _rng(), round)
        stints = (stint, stint.but(role=other(stint.role)))
        trial = self._trial(stint.layout, "play" if round.systems else "seed", round).but(
            allowed=self._settings.speaker_seconds,
            **{own.role: player.id for player, own in zip(pair, stints, strict=True)},
        )
        seated = [
            player.but(trial=trial.id, stint=own, waiting_since=None)
            for player, own in zip(pair, stints, strict=True)
        ]
        return Change(seated, [trial])

    def _stint(self, player: Person, rng: np.random.Generator, round: Round) -> Stint:
        """The present one with a new target, or a new one in the other role and with no system."""
        last = player.stint
        if last and last.left and (player.partner or last.system in round.systems):
            return last.but(layout=self._host.deal(rng, last.layout), left=last.left - 1)
        if last:
            role = other(last.role) if other(last.role) in player.roles else last.role
        else:  # a learner must hear a language before speaking it
            role = player.roles[0 if self._rules.tutoring else rng.integers(len(player.roles))]
        length = int(rng.choice(self._rules.stint_lengths))
        return Stint(layout=self._host.deal(rng), role=role, left=length - 1)

    def _trial(self, layout: Layout, purpose: Purpose, round: Round) -> LiveTrial:
        return LiveTrial(
            id=secrets.token_hex(12),
            game=self._rules.game,
            layout=layout,
            purpose=purpose,
            round=round.number,
        )
