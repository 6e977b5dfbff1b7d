"""Everything that decides a coupled-learning study."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from signalry.agents.emergent.settings import SYSTEMS, System
from signalry.agents.language.settings import (
    CompactSettings,
    JointSettings,
    LoraSettings,
    MemorySettings,
    SamplingSettings,
    VisionSettings,
)
from signalry.core import Settings, merge
from signalry.core.address import is_url
from signalry.core.code import is_own
from signalry.experiments.config import ExperimentConfig, GameName, Unused
from signalry.experiments.recipes import (
    COMPACT_LEARNING,
    CONCEPT_LEARNING,
    FAST_BACKBONE,
    RECORDED_LEARNING,
    STUDY_RECIPES,
)
from signalry.games.settings import MAX_BOARD, MAX_REPETITIONS
from signalry.learning.settings import FeedbackSettings
from signalry.worlds.registry import traits

MAX_TRIALS = 100_000  # for one role of one system in one round; the paper's most is 3,500
CONTROL = "control"


def _split_at_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return list(value) if isinstance(value, tuple) else value


Systems = Annotated[list[System], BeforeValidator(_split_at_commas)]


class ScheduleSettings(Settings):
    seed_trials: int = Field(default=104, ge=1, le=MAX_TRIALS)
    """Number of successful trials between partners that every system is first trained on."""
    validation_trials: int = Field(default=280, ge=1, le=MAX_TRIALS)
    """Number of further such trials, kept for early stopping and for tuning lambda."""
    first_round: int = Field(default=2000, ge=1, le=MAX_TRIALS)
    """Number of trials for each role and system in round 1."""
    growth: int = Field(default=500, ge=0, le=MAX_TRIALS)
    """How many more trials each round has than the one before."""
    held_out_trials: int = Field(default=500, ge=1, le=MAX_TRIALS)
    """Evaluation trials on held-out items, for each role, system and round; never trained on."""
    probe_trials: int = Field(default=1949, ge=1, le=MAX_TRIALS)
    """Evaluation trials on fixed boards, for language metrics and for unseen phrasings."""

    def trials(self, round: int) -> int:
        return self.first_round + self.growth * (round - 1)


class StudyConfig(ExperimentConfig):
    game: GameName = "ref"
    set_size: int = Field(default=5, ge=1, le=MAX_BOARD // 2)
    recipe: Literal["fast", "paper"] = "fast"
    board: int | None = Field(default=None, ge=2, le=MAX_BOARD)
    """Items on a board. If unset, 10 in the ref game, and twice set_size in games of sets."""
    partner: str = Field(default="simulated", min_length=1)
    """Who the systems play with: simulated, a run, STUDY[:SYSTEM], a model or module:Class."""
    send_words_to: str | None = Field(default=None, min_length=1)
    """The host of a hosted partner, to confirm that it may hear words learned from seed_games."""
    recorded: str | None = Field(default=None, min_length=1)
    """People's recorded games. The systems listen to those people, in place of a partner."""
    repetitions: int | None = Field(default=None, ge=1, le=MAX_REPETITIONS)
    """How often a pair names each item of its board. If unset, each trial has a new pair."""
    agent: str = Field(default="compact", min_length=1)
    """The model: compact, or an Idefics-family model's hub name or folder."""
    systems: Systems = Field(default=["full", "no-ji", "no-ds", "baseline"])
    """Systems to compare. With full and several rounds, a control joins the last round.

    A study that is served may have none, and then trains no model.
    """
    rounds: int = Field(default=4, ge=0, le=100)
    """Number of rounds with simulated partners. In each, the systems play and are retrained."""
    seed_games: str | None = Field(default=None, min_length=1)
    """Human games to take the seed trials from, in place of the simulated partners'."""
    seed_from: Literal["simulated", "people"] = "simulated"
    """Who plays the seed and validation trials. People do so in a new study that is served."""
    sampling: SamplingSettings = SamplingSettings()
    joint: JointSettings = JointSettings()
    memory: MemorySettings = MemorySettings()
    compact: CompactSettings = CompactSettings()
    lora: LoraSettings = LoraSettings()
    vision: VisionSettings = VisionSettings()
    learning: FeedbackSettings = FeedbackSettings()
    schedule: ScheduleSettings = ScheduleSettings()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if len(set(self.systems)) < len(self.systems):
            raise ValueError("systems names one system twice")
        if self.rounds and not self.systems:
            raise ValueError("systems is empty, which is only for a study that `serve` starts")
        if self.traits.drawn and (self.data or self.seed_games):
            raise ValueError("data and seed_games are not for ShapeWorld, whose images are drawn")
        if self.seed_games and self.game != "ref":
            raise ValueError("seed_games holds games with one target, so it needs game = 'ref'")
        if (self.recorded or self.repetitions) and self.game != "ref":
            raise ValueError("recorded and repetitions are for game = 'ref', which has one target")
        if self.recorded and (
            self.seed_games or self.partner != "simulated" or self.seed_from == "people"
        ):
            raise ValueError(
                "the recorded people are the partners and play the seed trials, so unset partner, "
                "seed_games and seed_from"
            )
        if self.seed_from == "people" and (self.rounds or self.seed_games):
            raise ValueError("seed_from = 'people' is for `signalry serve`, without seed_games")
        if self.agent == "compact" and (
            self.device not in ("auto", "cpu") or self.precision == "bfloat16"
        ):
            raise ValueError(
                "the compact agent runs on the CPU in float32; unset device and precision"
            )
        if self.schedule.trials(self.rounds) > MAX_TRIALS:
            raise ValueError(
                f"the last round would pass {MAX_TRIALS:,} trials; lower schedule.growth"
            )
        return self

    @classmethod
    def recipe_for(cls, given: dict[str, Any]) -> dict[str, Any]:
        start = STUDY_RECIPES.get(str(given.get("recipe", "fast")), {})
        chosen = cls.model_construct().model_dump() | start | given
        if chosen["agent"] == "compact":
            start = merge(start, COMPACT_LEARNING)
            if not traits(str(chosen["world"])).own_features:
                start["backbone"] = FAST_BACKBONE
            if chosen["game"] in ("setref", "concept"):
                start = merge(start, CONCEPT_LEARNING)
            if chosen["recorded"]:
                start = merge(start, RECORDED_LEARNING)
        return start

    @classmethod
    def _adjusted(cls, given: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        if "live" not in arguments:
            given.pop("live", None)  # one file may describe a study and its live play
        if isinstance(lambdas := given.get("joint"), dict) and lambdas:
            given["joint"] = {"choose": False} | lambdas  # explicit lambdas turn tuning off
        return given

    def unused_settings(self) -> Unused:
        compact = self.agent == "compact"
        if not (self.seed_games and is_url(self.partner)):
            yield "send_words_to", "it is for seed_games with a hosted partner"
        if not self.systems:
            models = "agent backbone compact joint learning lora memory sampling schedule vision"
            others = "callbacks device partner precision recipe seed seed_from seed_games"
            yield f"{models} {others}", "the study has no systems"
            return
        if compact:
            yield "lora", "the compact agent has no adapters"
            yield "vision", "it is for vision-language agents"
        else:
            yield "compact", "the agent is not compact"
        if self.traits.own_features or not compact:
            yield "backbone", "it is for the compact agent on birds or on your own images"
        if is_own(self.game):
            yield "set_size board", "your own game decides the size of its boards"
        elif self.game == "ref" or self.board:
            yield "set_size", "the setting `board` decides the size of these boards"
        if not any(SYSTEMS[system].joint for system in self.systems):
            yield (
                "joint sampling.sets learning.joint_validation",
                "none of the systems has joint inference",
            )
        elif self.game == "ref":
            yield "sampling.sets", "it is for games of sets"
        if self.joint.choose:
            yield "joint.listening joint.speaking", "joint.choose chooses both lambdas"
        if self.learning.epochs == 1:
            yield "learning.joint_validation", "there is only one epoch to pick"
        if self.learning.patience >= self.learning.epochs:
            yield "learning.patience", "it is not less than learning.epochs"
        if self.rounds < 2:
            yield "schedule.growth", "there is no second simulated round"
        if not self.rounds:
            sizes = "schedule.first_round schedule.held_out_trials schedule.probe_trials"
            yield f"{sizes} callbacks", "there is no simulated round"
        if not (self.recorded or self.repetitions):
            yield "memory", "it is for repeated games, and for `eval --games`"
        if self.game in ("setref", "concept"):
            yield "compact.pieces", "it is for games with one target"
        if self.recorded:
            sizes = "schedule.first_round schedule.growth schedule.held_out_trials"
            yield f"{sizes} board repetitions", "the recorded games decide the trials"
        if self.seed_from == "people":
            yield "partner", "people play the seed trials"

    @property
    def reads_games(self) -> bool:
        return bool(self.recorded or self.seed_games)

    @property
    def partner_label(self) -> str:
        """For tables that give both roles: recorded people only speak."""
        return "recorded or simulated" if self.recorded else "simulated"

    def deployed(self, round: int) -> list[str]:
        with_control = "full" in self.systems and 1 < round == self.rounds
        return [*self.systems, *[CONTROL] * with_control]
