"""Everything that decides a run."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from signalry.agents.emergent.settings import (
    PIXEL_ENCODERS,
    AgentSettings,
    ChannelSettings,
    CouplingSettings,
)
from signalry.core import Settings, merge, parse
from signalry.core.code import is_own, one_of
from signalry.experiments.config import LISTED, ExperimentConfig, Unused
from signalry.experiments.recipes import ONLY_ON_SHAPEWORLD, run_recipe
from signalry.learning.settings import TrainingSettings
from signalry.worlds.registry import traits

MAX_GAMES = 10_000_000
# Images on one side of one pass; more would need tens of gigabytes.
MAX_IMAGES_PER_PASS = {"conv3": 100_000, "conv4": 20_000, "finetune": 5_000}
MAX_IMAGES_PER_LIGHT_PASS = 500_000
_FEWEST_GAMES = 120
_GAME_COUNTS = ("validation_games", "test_games", "messages")


class EvaluationSettings(Settings):
    validate_every: int = Field(default=156, ge=1)
    """Steps between validations, each of which may choose the best checkpoint."""
    validation_games: int = Field(default=2000, ge=2, le=MAX_GAMES)
    """Number of games in each validation, half of them with held-out concepts."""
    test_games: int = Field(default=24_000, ge=1, le=MAX_GAMES)
    """Number of test games on which accuracy is measured."""
    pool: int = Field(default=0, ge=0, le=256)
    """ShapeWorld images of each kind that a batch of test games shares; 0 turns sharing off."""
    messages: int = Field(default=200_000, ge=1, le=MAX_GAMES)
    """Number of test messages on which H(M|C), AMI and topsim are measured."""


class RunConfig(ExperimentConfig):
    recipe: Literal["fast", "best", "plain", "paper", "paper-shared"] = "fast"
    augment: bool = False
    """In training, crop, flip and jitter image files, or apply mixup to feature vectors."""
    new_images: float | None = Field(default=None, ge=0, le=1)
    """Fraction of the student's images that are not the teacher's: 0 in setref, 1 in concept."""
    forced_choice: bool = False
    """In the ref game: the target appears once, and the student picks one image."""
    steps: int = Field(default=15_625, ge=1, le=10**9)
    """Number of optimiser steps."""
    objectives: Annotated[list[Annotated[str, one_of("objectives")]], LISTED] = Field(default=[])
    """Extra terms of the loss, each named as module:Class."""
    channel: ChannelSettings = ChannelSettings()
    agents: AgentSettings = AgentSettings()
    coupling: CouplingSettings = CouplingSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.forced_choice and self.game != "ref":
            raise ValueError("forced_choice needs game = 'ref'")
        if self.new_images and self.game not in ("setref", "concept"):
            raise ValueError("new_images needs game = 'setref' or 'concept'")
        if self.traits.drawn and self.agents.encoder in ("linear", "finetune"):
            raise ValueError(
                f"agents.encoder = {self.agents.encoder!r} is not for ShapeWorld; use 'conv3', "
                "'conv4' or 'glance'"
            )
        if self.augment and self.traits.drawn:
            raise ValueError("augment is not for ShapeWorld, whose images are always new")
        images = max(2 * self.set_size * self.training.batch, 30 * self.training.pool)
        most = MAX_IMAGES_PER_PASS.get(self.agents.encoder, MAX_IMAGES_PER_LIGHT_PASS)
        if images > most:
            raise ValueError(
                f"these settings put {images:,} images in a pass, and the limit is "
                f"{most:,}; lower training.batch or the pool, and raise training.passes"
            )
        return self

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        agents, channel, training = self.agents, self.channel, self.training
        coupled = self.coupling.swaps_roles
        need_symbols = {
            "channel.noise": channel.noise,
            "training.new_teacher_every": training.new_teacher_every,
            "coupling.system": coupled,
        }
        for key, is_set in need_symbols.items():
            if is_set and not channel.discrete:
                raise ValueError(
                    f"{key} needs symbols, and channel.kind = {channel.kind!r} sends none"
                )
        replaces = training.new_student_every or training.new_teacher_every
        if coupled and (agents.teachers > 1 or agents.students > 1 or replaces):
            raise ValueError(
                "coupling.system is for two agents who stay: leave out agents.teachers, "
                "agents.students, training.new_student_every and training.new_teacher_every"
            )
        if self.coupling.infers_jointly and self.forced_choice:
            raise ValueError("joint inference weighs sets, so it cannot go with forced_choice")
        return self

    @property
    def games_per_step(self) -> int:
        return self.training.batch * self.training.passes

    @property
    def priors(self) -> str:
        """What its agents know before they play, in words; empty for the paper's kind of agents."""
        known = {
            "they assume one object on black": self.agents.encoder == "glance",
            "their symbols name categories": self.agents.teacher == "lexical",
            "they see ready-made features": self.agents.encoder == "linear",
        }
        return ", and ".join(text for text, holds in known.items() if holds)

    @property
    def draws_images(self) -> bool:
        """Whether its games have images that are drawn anew."""
        return self.traits.drawn and not self.data and not is_own(self.game)

    @classmethod
    def recipe_for(cls, given: dict[str, Any]) -> dict[str, Any]:
        return run_recipe(
            str(given.get("recipe", "fast")), traits(str(given.get("world", "shapeworld")))
        )

    def _sized(self, start: dict[str, Any], given: dict[str, Any]) -> Self:
        """So that a short run stays short, it is tested on no more games than it trains on."""
        stored_games = self.data and self.traits.drawn  # which are played to the end
        if stored_games or self.steps >= start.get("steps", RunConfig().steps):
            return self
        most = max(_FEWEST_GAMES, self.steps * self.games_per_step)
        sizes = {key: min(getattr(self.evaluation, key), most) for key in _GAME_COUNTS}
        return parse(type(self), merge(start, {"evaluation": sizes}, given), "settings")

    def unused_settings(self) -> Unused:
        agents, channel, training, world = self.agents, self.channel, self.training, self.traits
        prototypes, drawn = agents.teacher in ("gru", "parallel"), world.drawn and not self.data
        if self.recipe in ONLY_ON_SHAPEWORLD and not world.drawn:
            same = ONLY_ON_SHAPEWORLD[self.recipe]
            yield "recipe", f"outside ShapeWorld, {self.recipe!r} is the same as {same!r}"
        if world.drawn or agents.encoder in PIXEL_ENCODERS:
            yield "backbone", "this encoder learns from pixels"
        if is_own(self.game):
            blending = " augment" * (agents.encoder == "linear")
            yield "set_size" + blending, "it is for the built-in games"
        if channel.kind != "gumbel":
            yield "channel.temperature", "it is for channel.kind = 'gumbel'"
        if channel.kind != "reinforce":
            yield "channel.entropy_bonus", "it is for channel.kind = 'reinforce'"
        if not channel.discrete:
            costs = "channel.length_cost channel.entropy_cost"
            yield f"{costs} channel.exploration evaluation.messages", "no symbols are sent"
        if is_own(agents.teacher) and agents.student != "gru":
            yield "agents.hidden", "your own teacher sets its own sizes"
        if "gru" not in (agents.teacher, agents.student):
            yield "agents.embedding", "neither agent is a GRU"
        if not prototypes:
            dropout = " agents.dropout" * is_own(agents.student)
            yield "agents.normalise_state" + dropout, "it is for the gru and parallel teachers"
        if agents.teacher != "lexical":
            yield "training.simplicity", "it is for the lexical teacher"
        if not self.coupling.infers_jointly:
            yield "coupling.candidates coupling.listening", "there is no joint inference"
        if is_own(self.game) or agents.encoder == "linear" or (world.drawn and not drawn):
            yield (
                "training.pool",
                "it is for encoders of pixels in a built-in game that is not stored",
            )
        if not self.draws_images:
            yield "evaluation.pool", "it is for images that ShapeWorld draws for a built-in game"
        if self.game != "ref" or world.classes or (world.drawn and not drawn):
            reason = "it is for the ref game on drawn shapes or on attributes"
            yield "training.hide_held_out", reason
        if self.game == "ref" or self.set_size == 1:
            yield "training.neighbour_loss", "it is for boards with several different targets"
        if not training.new_teacher_every:
            yield "training.imitation_steps", "training.new_teacher_every is 0"
        for key in ("new_student_every", "new_teacher_every"):
            if getattr(training, key) >= self.steps:
                yield f"training.{key}", "the run ends before then"
