"""The figures of a coupled-learning study. None means undefined: see `undefined`."""

from typing import Self

from pydantic import BaseModel

SIMULATED, HUMAN = "simulated", "human"


class Rates(BaseModel):
    """Each accuracy of a subclass has an entry, under its own name, in these tables."""

    intervals: dict[str, tuple[float, float]] = {}
    """95% bootstrap, over trials; for SND, over items; for accuracy with people, over players."""
    trials: dict[str, int] = {}
    """Denominators: successes, failures and time-outs."""
    players: dict[str, int] = {}
    outcomes: dict[str, dict[str, int]] = {}
    """With people: how many played (or how many pairs), and how often each outcome came."""
    undefined: dict[str, str] = {}

    def count(self, outcome: str) -> int:
        return sum(counts.get(outcome, 0) for counts in self.outcomes.values())


class RoundResults(Rates):
    round: int
    partner: str = SIMULATED
    """Who the system played with: simulated or human."""
    model: str | None = None
    """The version that was deployed."""
    learned_from: int
    """Trials that the deployed model was trained on, with the seed trials."""
    listening_lambda: float | None
    speaking_lambda: float | None
    """The listener's weight in joint inference; None in a system without it."""
    comprehension: float | None
    generation: float | None
    """Both over the round's own trials, with the partner."""
    fresh_comprehension: float | None
    """On descriptions that are kept out of all play."""
    held_out_comprehension: float | None
    held_out_generation: float | None
    """Both on items that are never trained on, and in games of sets on such concepts too."""
    length: float | None
    vocabulary: int
    new_words: int
    snd: float | None
    mauve: float | None


class HumanGames(Rates):
    """How well a system's last model understands people's descriptions from real games."""

    first_mention: float | None
    all: float | None
    """Both over trials that a person answered."""
    people_first_mention: float | None
    people_all: float | None
    timeouts: int
    """Trials that nobody answered, which these accuracies leave out."""
    left_out: int = 0
    """So are trials that are marked as excluded, or where a model spoke."""


class SystemResults(BaseModel):
    rounds: list[RoundResults]
    human_games: HumanGames | None = None


class PartnerResults(Rates):
    success: float | None


class StudyResults(BaseModel):
    world: str
    game: str = "ref"
    """In setref and concept, a success is the whole set and nothing else."""
    agent: str
    partner: str
    """Who the systems played with: simulated, human, or "simulated, then human"."""
    partners: PartnerResults
    """The simulated partners with each other."""
    people: PartnerResults | None = None
    """People with each other, in a study that has been served."""
    systems: dict[str, SystemResults]
    """By name: full, no-ji, no-ds, baseline, and control, which has one round only."""

    @property
    def together(self) -> PartnerResults:
        """The partners with each other, where there is one kind."""
        return self.people if self.people and self.partner == HUMAN else self.partners

    def by_partner(self) -> list[Self]:
        """One part for each kind of partner, since their figures must never be pooled."""
        if self.partner in (SIMULATED, HUMAN):
            return [self]
        parts = []
        for partner in (SIMULATED, HUMAN):
            systems = {
                # People's real games test the last model, so they go with the last part.
                name: SystemResults(
                    rounds=rounds, human_games=system.human_games if partner == HUMAN else None
                )
                for name, system in self.systems.items()
                if (rounds := [row for row in system.rounds if row.partner == partner])
            }
            parts.append(self.model_copy(update={"partner": partner, "systems": systems}))
        return parts
