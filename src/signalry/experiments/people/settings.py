"""The settings of participants' sessions. Unlike a study's, they can change at each start."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from signalry.core import Settings
from signalry.experiments.config import LISTED
from signalry.games.settings import MAX_REPETITIONS

OWN_SYSTEMS = "systems"  # stands for all of the study's own, in `play_with`

CONSENT = (
    "You are about to play a picture game. Your partner may be a computer program or another "
    "person.\n\n"
    "What you type and pick, and how long you take, is recorded. It may be used for research and "
    "to train the programs. Please type nothing that identifies you.\n\n"
    "You may stop at any time."
)

# A code that is all digits is parsed as a number on the command line.
_Code = Annotated[str, BeforeValidator(lambda code: str(code) if type(code) is int else code)]


class LiveSettings(Settings):
    """Defaults are Gul & Artzi's."""

    title: str = Field(default="A picture game", min_length=1, max_length=200)
    """The title of the game page."""
    consent: str = Field(default=CONSENT, min_length=1, max_length=100_000)
    """Plain text that a player must agree to."""
    trials: int = Field(default=40, ge=1, le=10_000)
    """Trials in a session, not counting the practice trial and the attention checks."""
    repetitions: int = Field(default=0, ge=0, le=MAX_REPETITIONS)
    """How often a pair names each picture of its board; 0 for no repeated games."""
    play_with: Annotated[list[str], LISTED] = Field(
        default=[OWN_SYSTEMS], min_length=1, max_length=20
    )
    """Who people play with: the study's systems, hosted models, or other players."""
    attention_checks: int = Field(default=1, ge=0)
    """Attention checks in a session. They come at random positions."""
    speaker_seconds: float = Field(default=45.0, gt=0, le=86_400)
    """Time limit for writing a message."""
    trial_seconds: float = Field(default=60.0, gt=0, le=86_400)
    """Time limit for the message and the pick together."""
    model_seconds: float = Field(default=60.0, gt=0, le=3600)
    """Time limit for a model's move, after which the trial counts as an error."""
    pairs: float = Field(default=0.0, ge=0, le=1)
    """Share of players who play with each other."""
    lobby_seconds: float = Field(default=180.0, gt=0, le=3600)
    """How long a player waits for another."""
    require_participant: bool = False
    """Refuse a player whose link has no participant id."""
    least_answered: float = Field(default=0.5, ge=0, le=1)
    """Share of their turns that a player must answer, rightly or not, to get a completion code."""
    completion_code: _Code = Field(default="", max_length=200)
    """One code for everyone; if empty, each player gets their own."""
    completion_url: str = Field(default="", pattern=r"^(https?://\S{1,2000})?$")
    """A link that is shown with the code."""
    bonus: float = Field(default=0.0, ge=0, le=100)
    """What the pay sheet adds for each success, in whole units of your currency."""
    test_share: float = Field(default=0.1, ge=0, le=0.5)
    """Share of people's descriptions that are held out of training, to check new models on."""
    tolerance: float = Field(default=0.05, ge=0, le=1)
    """How much less accurate than the deployed model a new one may be, and still be deployed."""
    control_round: int = Field(default=0, ge=0)
    """The round in which the first full system plays again, as the control; 0 for none."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.speaker_seconds >= self.trial_seconds:
            raise ValueError("live.speaker_seconds must be less than live.trial_seconds")
        if self.attention_checks > self.trials:
            raise ValueError("live.attention_checks must be at most live.trials")
        return self


class LiveConfig(Settings):
    live: LiveSettings = LiveSettings()


# Working out an invented language takes longer than reading English.
FOR_RUNS = {
    "title": "An invented language",
    "consent": "What you send and pick, and how long you take, is recorded, and may be used for "
    "research. You may stop at any time.",
    "attention_checks": 0,
    "speaker_seconds": 300.0,
    "trial_seconds": 600.0,
}
