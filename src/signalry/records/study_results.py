"""The figures of a coupled-learning study. None means undefined: see `undefined`."""

from pydantic import BaseModel


class Rates(BaseModel):
    """Each accuracy of a subclass has an entry, under its own name, in these tables."""

    intervals: dict[str, tuple[float, float]] = {}
    """95% bootstrap, over trials; for SND, over items. Language figures have them too."""
    trials: dict[str, int] = {}
    """Denominators."""
    undefined: dict[str, str] = {}


class RoundResults(Rates):
    round: int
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
    """Both on boards of items that are never trained on."""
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
    """Of the partners with each other."""


class StudyResults(BaseModel):
    world: str
    agent: str
    partner: str
    """Who the systems played with: simulated."""
    partners: PartnerResults
    systems: dict[str, SystemResults]
    """By name: full, no-ji, no-ds, baseline, and control, which has the last round only."""
