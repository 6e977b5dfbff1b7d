"""Makes every random choice in a session: boards, targets, roles, systems and attention checks."""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np

from signalry.experiments.people.settings import LiveSettings
from signalry.live.host import Host
from signalry.records.live import Layout, LiveTrial, Person, Purpose, Round, TrialBlock
from signalry.records.trial import ROLES, Role, other
from signalry.store.live import Change

_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # without look-alikes such as O and 0
_ONE_KEY = 9  # the first nine pictures can be picked with one digit key


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _rng() -> np.random.Generator:
    """Freshly seeded each time, so that no seed or earlier trial predicts a target."""
    return np.random.default_rng(secrets.randbits(128))


class TrialSampler:
    """Builds new players and trials. The caller saves them."""

    def __init__(self, host: Host, settings: LiveSettings) -> None:
        self._host, self._settings, self._rules = host, settings, host.rules

    def new_player(
        self, participant: str | None, key: str, role: Role | None, now: float
    ) -> Person:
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
            group=name,
            checks_due=sorted(checks.tolist()),
        )

    def sends_to_lobby(self, *, someone_waits: bool) -> bool:
        # Each player who is sent draws in the next one too, so the chance is below the share.
        share = self._settings.pairs
        return share > 0 and (someone_waits or _rng().random() < share / (2 - share))

    def instructed_trial(self, player: Person, purpose: Purpose, round: Round) -> Change:
        """A practice trial or attention check. It names its answer by number, to suit any world."""
        rng = _rng()
        layout = self._host.deal(rng)
        places = min(len(layout.listener_board), _ONE_KEY)
        # Picking every picture must not pass an attention check.
        count = 2 if self._rules.many_picks and places > 2 else 1
        targets = sorted(rng.choice(places, count, replace=False).tolist())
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
        block = self._block(player, rng, round)
        if block.system is None:
            # Each role meets all systems in a shuffled order, and then all again.
            due = [s for s in player.systems_to_meet.get(block.role, []) if s in round.systems]
            system, *rest = due or rng.permutation(list(round.systems)).tolist()
            block = block.but(system=system)
            player = player.but(systems_to_meet=player.systems_to_meet | {block.role: rest})
        speaks = block.role == "speaker"
        is_test = (
            speaks and not self._rules.person_learns and rng.random() < self._settings.test_share
        )
        trial = self._trial(block.layout, "test" if is_test else "play", round).but(
            system=block.system,
            version=round.systems[str(block.system)].version,
            role=other(block.role),
            allowed=self._settings.speaker_seconds if speaks else self._settings.trial_seconds,
            **{block.role: player.id},
        )
        return Change([player.but(trial=trial.id, block=block)], [trial])

    def between_people(self, pair: Sequence[Person], round: Round) -> Change:
        block = self._block(pair[0], _rng(), round)
        blocks = (block, block.but(role=other(block.role)))
        trial = self._trial(block.layout, "play" if round.systems else "seed", round).but(
            allowed=self._settings.speaker_seconds,
            **{own.role: player.id for player, own in zip(pair, blocks, strict=True)},
        )
        players = [
            player.but(trial=trial.id, block=own, waiting_since=None)
            for player, own in zip(pair, blocks, strict=True)
        ]
        return Change(players, [trial])

    def _block(self, player: Person, rng: np.random.Generator, round: Round) -> TrialBlock:
        """Continues the block with a new target, or starts one in the other role with no system."""
        last = player.block
        if last and last.remaining and (player.partner or last.system in round.systems):
            return last.but(layout=self._host.deal(rng, last.layout), remaining=last.remaining - 1)
        if last:
            role = other(last.role) if other(last.role) in player.roles else last.role
        else:  # a learner must hear a language before speaking it
            role = player.roles[0 if self._rules.person_learns else rng.integers(len(player.roles))]
        length = int(rng.choice(self._rules.block_lengths))
        return TrialBlock(layout=self._host.deal(rng), role=role, remaining=length - 1)

    def _trial(self, layout: Layout, purpose: Purpose, round: Round) -> LiveTrial:
        name, game = secrets.token_hex(12), self._rules.game
        return LiveTrial(id=name, game=game, layout=layout, purpose=purpose, round=round.number)
