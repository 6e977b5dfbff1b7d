"""Everything that decides a coupled-learning study."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from signalry.agents.emergent.settings import System
from signalry.agents.language.settings import (
    CompactSettings,
    JointSettings,
    LoraSettings,
    SamplingSettings,
)
from signalry.core import Settings, merge
from signalry.experiments.config import GameName, MachineSettings, gather, validated
from signalry.experiments.recipes import COMPACT_LEARNING, CONCEPT_LEARNING, STUDY_RECIPES
from signalry.learning.settings import FeedbackSettings

MAX_TRIALS = 100_000  # for one role of one system in one round; the paper's most is 3,500
CONTROL = "control"


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return list(value) if isinstance(value, tuple) else value


Systems = Annotated[list[System], BeforeValidator(_listed)]


class ScheduleSettings(Settings):
    seed_trials: int = Field(default=104, ge=1, le=MAX_TRIALS)
    """Successful trials between partners that every system starts from."""
    validation_trials: int = Field(default=280, ge=1, le=MAX_TRIALS)
    """More of them, for early stopping and for choosing lambda."""
    first_round: int = Field(default=2000, ge=1, le=MAX_TRIALS)
    """Trials for each role and system in round 1."""
    growth: int = Field(default=500, ge=0, le=MAX_TRIALS)
    """How many more each later round has."""
    held_out_trials: int = Field(default=500, ge=1, le=MAX_TRIALS)
    """For each role, system and round, on held-out items; never learned from."""
    probe_trials: int = Field(default=1949, ge=1, le=MAX_TRIALS)
    """The same boards every round, for language and fresh descriptions; never learned from."""

    def trials(self, round: int) -> int:
        return self.first_round + self.growth * (round - 1)


class StudyConfig(MachineSettings):
    world: Literal["shapeworld", "tangrams"] = "shapeworld"
    """What is talked about."""
    data: str | None = Field(default=None, min_length=1)
    """KiloGram's folder; the fetched copy if unset."""
    game: GameName = "ref"
    """One target among ten items, or on ShapeWorld a concept's examples."""
    set_size: int = Field(default=5, ge=1, le=10)
    """Targets on a board of setref or concept, and distractors too."""
    agent: str = Field(default="compact", min_length=1)
    """compact, or an Idefics-family model's hub name or folder."""
    recipe: Literal["fast", "paper"] = "fast"
    """The settings to start from."""
    systems: Systems = Field(default=["full", "no-ji", "no-ds", "baseline"], min_length=1)
    """Which to compare. With full and several rounds, the control joins the last round."""
    rounds: int = Field(default=4, ge=0, le=100)
    """With simulated partners; each is a deployment and the training after it."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides boards, weights and every draw."""
    split_seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides the held-out items, unless the data names them."""
    seed_games: str | None = Field(default=None, min_length=1)
    """Real games to take the seed trials from, in place of the simulated partners'."""
    seed_from: Literal["simulated", "people"] = "simulated"
    """Who plays the seed and validation trials. People do so in a new study that is served."""
    sampling: SamplingSettings = SamplingSettings()
    joint: JointSettings = JointSettings()
    compact: CompactSettings = CompactSettings()
    lora: LoraSettings = LoraSettings()
    learning: FeedbackSettings = FeedbackSettings()
    schedule: ScheduleSettings = ScheduleSettings()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if len(set(self.systems)) < len(self.systems):
            raise ValueError("systems names one system twice")
        if self.world == "shapeworld" and (self.data or self.seed_games):
            raise ValueError("data and seed_games need world = 'tangrams'")
        if self.many_picks and (self.world, self.agent) != ("shapeworld", "compact"):
            raise ValueError(
                f"game = {self.game!r} needs world = 'shapeworld', which has concepts, and agent "
                "= 'compact'; a vision-language agent picks one image, so it plays only ref"
            )
        if self.seed_from == "people" and (self.rounds or self.seed_games):
            raise ValueError("seed_from = 'people' is for `signalry serve`, without seed_games")
        if self.agent == "compact" and (
            self.device.startswith("cuda") or self.precision == "bfloat16"
        ):
            raise ValueError(
                "the compact agent runs on the CPU in float32; unset device and precision"
            )
        if self.schedule.trials(self.rounds) > MAX_TRIALS:
            raise ValueError(
                f"the last round would pass {MAX_TRIALS:,} trials; lower schedule.growth"
            )
        return self

    @property
    def many_picks(self) -> bool:
        return self.game != "ref"

    def deployed(self, round: int) -> list[str]:
        with_control = "full" in self.systems and 1 < round == self.rounds
        return [*self.systems, *[CONTROL] * with_control]


def resolve_study(
    file: Path | None, arguments: dict[str, Any], base: StudyConfig | None = None
) -> StudyConfig:
    given = gather(file, arguments)
    if "live" not in arguments:
        given.pop("live", None)  # one file may describe a study and its sittings
    agent = given.get("agent", "compact")
    if isinstance(agent, str | Path) and agent != "compact":
        beside = file.parent if file and "agent" not in arguments else Path()
        if isinstance(agent, Path) or (beside / agent).is_dir():
            given["agent"] = str((beside / agent).resolve())
    lambdas = given.get("joint")
    if isinstance(lambdas, dict) and lambdas:
        given["joint"] = {"choose": False} | lambdas  # whoever gives a lambda means it
    if base:
        return validated(StudyConfig, base.model_dump(), given, file)
    start = STUDY_RECIPES.get(str(given.get("recipe", "fast")), {})
    if (start | given).get("agent", "compact") == "compact":
        start = merge(start, COMPACT_LEARNING)
    if given.get("game", "ref") != "ref":
        start = merge(start, CONCEPT_LEARNING)
    return validated(StudyConfig, start, given, file)
