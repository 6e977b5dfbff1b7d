"""Everything that decides a run."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from signalry.agents.emergent.settings import (
    PIXEL_ENCODERS,
    RECURRENT,
    SEQUENTIAL,
    VECTOR_ENCODERS,
    AgentSettings,
    ChannelSettings,
    CouplingSettings,
)
from signalry.core import Settings, SignalryError, merge, parse
from signalry.core.code import is_own, one_of
from signalry.experiments.config import LISTED, ExperimentConfig, Unused, read_settings, warn_unused
from signalry.experiments.migration.settings import run_settings
from signalry.experiments.recipes import ONLY_ON_SHAPEWORLD, run_recipe
from signalry.games.settings import RECONSTRUCTION
from signalry.learning.settings import TrainingSettings
from signalry.worlds.registry import FREQUENCIES, traits

MAX_GAMES = 10_000_000
# Images on one side of one pass; more would need tens of gigabytes.
MAX_IMAGES_PER_PASS = {"conv3": 100_000, "conv3-grid": 100_000, "conv4": 20_000, "finetune": 5_000}
MAX_IMAGES_PER_LIGHT_PASS = 500_000
_FEWEST_GAMES = 120
_WIDE = 256
_GAME_COUNTS = ("validation_games", "test_games", "messages")
DECIDING_THE_DATA = ("world", "data", "attributes", "values")
_DECIDING_THE_SPLIT = ("split_seed", "held_out")
_NOT_INHERITED = {"init", "freeze", "callbacks", "device"}


def _share_or_names(value: Any) -> Any:
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | tuple) and all(type(name) in (str, int) for name in value):
        return list(map(str, value))  # a table's ids may be numbers
    if value is None or (type(value) in (int, float) and 0 <= value < 1):
        return value if value is None else float(value)
    raise ValueError(
        f"held_out = {value!r:.60}: it should be a share from 0 to below 1, a list of names, or a "
        "rule like 'colour=red and form=cup'"
    )


class EvaluationSettings(Settings):
    validate_every: int = Field(default=156, ge=1)
    """Steps between validations, each of which may choose the best checkpoint."""
    validation_games: int = Field(default=2000, ge=2, le=MAX_GAMES)
    """Number of games in each validation, half of them with held-out concepts."""
    test_games: int = Field(default=24_000, ge=1, le=MAX_GAMES)
    """Number of test games on which accuracy is measured."""
    pool: int = Field(default=0, ge=0, le=256)
    """ShapeWorld images of each kind that a batch of test games shares; 0 turns sharing off."""
    best_by: Literal["seen", "seen and unseen"] = "seen"
    """The validation accuracy that picks the best checkpoint. The second is the authors' rule."""
    stop_at: float | None = Field(default=None, gt=0, le=1)
    """Stop at the first validation with this seen accuracy, which then picks the checkpoint."""
    greedy: bool = False
    """In validation and tests, the teacher sends its likeliest symbol at each position."""
    messages: int = Field(default=200_000, ge=1, le=MAX_GAMES)
    """Number of test messages on which H(M|C), AMI and topsim are measured."""


class RunConfig(ExperimentConfig):
    recipe: Literal["plain", "features", "fast", "best", "paper", "paper-shared", "classic"] = (
        "plain"
    )
    """The settings to start from: plain on ShapeWorld, and features in other worlds."""
    augment: bool = False
    """In training, crop, flip and jitter image files, or apply mixup to feature vectors."""
    new_images: float | None = Field(default=None, ge=0, le=1)
    """Fraction of the student's images that are not the teacher's: 0 in setref, 1 in concept."""
    forced_choice: bool = False
    """In the ref game: the target appears once, and the student picks one image."""
    frequencies: str = Field(default="uniform", min_length=1)
    """How often each kind is the target: uniform, zipf, or the name of a column of counts."""
    held_out: Annotated[float | list[str] | None, BeforeValidator(_share_or_names)] = None
    """What is never trained on: a share, a list of names, or a rule. A fifth if unset."""
    init: str | None = Field(default=None, min_length=1)
    """A finished run, from whose settings and best weights this one starts."""
    freeze: Literal["teacher", "student"] | None = None
    """The role that does not learn. With `init`, the other role starts untrained."""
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
        if self.training.student_loss == "reinforce" and not self.forced_choice:
            raise ValueError(
                "training.student_loss = 'reinforce' samples one pick; set game = 'ref' and "
                "forced_choice = true"
            )
        if self.new_images and self.game not in ("setref", "concept"):
            raise ValueError("new_images needs game = 'setref' or 'concept'")
        if self.traits.drawn and self.agents.encoder in (*VECTOR_ENCODERS, "finetune"):
            raise ValueError(
                f"agents.encoder = {self.agents.encoder!r} is not for ShapeWorld; use one of "
                f"{', '.join(PIXEL_ENCODERS)}"
            )
        if self.augment and self.traits.drawn:
            raise ValueError("augment is not for ShapeWorld, whose images are always new")
        images = max(self.board_size * self.training.batch, 30 * self.training.pool)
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
            "training.student_loss": training.student_loss == "impatient",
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
        if coupled and (self.freeze or self.game == RECONSTRUCTION):
            raise ValueError(
                "coupled agents share an encoder between their roles, so they cannot freeze one "
                "or play reconstruction; set coupling.system = 'none'"
            )
        if self.freeze and getattr(training, key := f"new_{self.freeze}_every"):
            raise ValueError(f"training.{key} replaces the {self.freeze}, so it cannot be frozen")
        if 0 < training.new_student_every <= training.student_warmup:
            raise ValueError(
                "training.student_warmup should be below training.new_student_every, or the "
                "teacher would never learn again"
            )
        if self.coupling.infers_jointly and self.forced_choice:
            raise ValueError("joint inference weighs sets, so it cannot go with forced_choice")
        return self

    @model_validator(mode="after")
    def _split_is_possible(self) -> Self:
        column = self.frequencies not in FREQUENCIES
        chosen = {
            "held_out": self.held_out is not None,
            "frequencies": self.frequencies != "uniform",
        }
        for key in filter(chosen.get, chosen):
            if self.traits.drawn or self.traits.classes:
                raise ValueError(
                    f"{key} is not for world = {self.world!r}, which draws and splits its concepts "
                    "in its own way; list the items in a table, or use world = 'attributes'"
                )
        if chosen["held_out"] and is_own(self.game):
            raise ValueError("held_out is for the built-in games; your own holds out a fifth")
        if column and self.world in ("attributes", "tangrams"):
            raise ValueError(
                f"frequencies = {self.frequencies!r:.60}: it should be 'uniform' or 'zipf', since "
                f"world = {self.world!r} has no columns"
            )
        return self

    @property
    def chosen_by(self) -> Literal["seen", "seen and unseen"]:
        return "seen" if self.evaluation.stop_at else self.evaluation.best_by

    @property
    def board_size(self) -> int:
        return 1 if self.game == RECONSTRUCTION else 2 * self.set_size

    @property
    def games_per_step(self) -> int:
        return self.training.batch * self.training.passes

    @property
    def has_large_layers(self) -> bool:
        """Only these gain from bfloat16 on a CPU."""
        agents = self.agents
        wide = max(agents.hidden, agents.student_hidden or 0) >= _WIDE
        return agents.encoder in ("conv4", "finetune") or (agents.shortcuts and wide)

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
        if (init := given.get("init")) and isinstance(init, str) and "recipe" not in given:
            return cls._inherited(Path(init), frozen=bool(given.get("freeze")))
        world = traits(str(given.get("world", "shapeworld")))
        name = str(given.get("recipe", "plain" if world.drawn else "features"))
        return {"recipe": name} | run_recipe(name, world)

    @classmethod
    def of_stored(cls, values: dict[str, Any], path: Path) -> Self:
        return super().of_stored(run_settings(values), path)

    @classmethod
    def _adjusted(cls, given: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        """On the data of `init`, the split is that run's, or its agents would have met the test."""
        if not (isinstance(init := given.get("init"), str) and Path(init, "run.json").exists()):
            return given
        earlier = cls._config_of(Path(init)).model_dump()
        wanted = (cls.model_construct().model_dump() if "recipe" in given else earlier) | given
        if any(wanted[key] != earlier[key] for key in DECIDING_THE_DATA):
            return given
        for key in _DECIDING_THE_SPLIT:
            if given.get(key, earlier[key]) != earlier[key]:
                warn_unused(key, f"a run keeps the split of its init, {init}")
        return given | {key: earlier[key] for key in _DECIDING_THE_SPLIT}

    @classmethod
    def _config_of(cls, run: Path) -> Self:
        if not (run / "run.json").exists():
            raise SignalryError(f"init: there is no run at {run}; name a finished run's folder")
        return cls.of_stored(read_settings(run / "config.toml"), run / "config.toml")

    @classmethod
    def _inherited(cls, run: Path, *, frozen: bool) -> dict[str, Any]:
        earlier = cls._config_of(run)
        settings = earlier.model_dump(exclude=_NOT_INHERITED)
        # An earlier release let held-out concepts choose in every recipe.
        usual = run_recipe(earlier.recipe, earlier.traits).get("evaluation", {})
        settings["evaluation"]["best_by"] = usual.get("best_by", "seen")
        # A goal that the run has reached would end this one at once, and no flag can unset it.
        settings["evaluation"]["stop_at"] = None
        stay = {"training": {"new_student_every": 0, "new_teacher_every": 0}}
        return merge(settings, stay) if frozen else settings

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
        prototypes = agents.teacher in (*SEQUENTIAL, "parallel")
        drawn, naming = world.drawn and not self.data, self.game == RECONSTRUCTION
        vectors, networks = agents.encoder in VECTOR_ENCODERS, {agents.teacher, agents.student}
        if naming:
            of_boards = "training.teacher_loss training.simplicity training.neighbour_loss"
            yield f"set_size {of_boards}" + " augment" * vectors, "this game has no board"
        elif self.game != "ref" and self.frequencies in FREQUENCIES:
            yield "frequencies", "it is for the ref and reconstruction games"
        if training.teacher_learning_rate and training.student_learning_rate:
            yield "training.learning_rate", "each role has its own"
        if self.freeze == "teacher":
            of_sampling = "channel.temperature channel.exploration channel.entropy_cost"
            of_gradient = "channel.entropy_bonus channel.baseline"
            of_own_board = "training.teacher_loss training.simplicity"
            yield f"{of_sampling} {of_gradient} {of_own_board}", "the teacher is frozen"
        if self.freeze:
            yield f"training.{self.freeze}_learning_rate", f"the {self.freeze} is frozen"
        if self.recipe in ONLY_ON_SHAPEWORLD and not world.drawn:
            same = ONLY_ON_SHAPEWORLD[self.recipe]
            yield "recipe", f"outside ShapeWorld, {self.recipe!r} is the same as {same!r}"
        if self.recipe == "features" and world.drawn:
            yield "recipe", "ShapeWorld has only pixels, so 'features' is the same as 'plain'"
        if self.evaluation.stop_at:
            yield "evaluation.best_by", "evaluation.stop_at picks the checkpoint by seen accuracy"
        if world.drawn or agents.encoder in PIXEL_ENCODERS:
            yield "backbone", "this encoder learns from pixels"
        elif world.one_hot:
            yield "backbone", "agents see these items' attributes"
        if is_own(self.game):
            blending = " augment" * vectors
            yield "set_size" + blending, "it is for the built-in games"
        if channel.kind != "gumbel":
            yield "channel.temperature", "it is for channel.kind = 'gumbel'"
        if channel.kind != "reinforce":
            of_reinforce = "channel.entropy_bonus channel.baseline channel.sampled_length"
            yield f"{of_reinforce} agents.shortcuts", "it is for channel.kind = 'reinforce'"
        elif networks.isdisjoint(RECURRENT):
            yield "agents.shortcuts", "neither agent is a GRU or an LSTM"
        if not (channel.discrete and channel.charges_for_length):
            yield "channel.sampled_length channel.laziness", "there is no cost for length"
        if training.student_loss != "reinforce":
            yield "training.student_entropy_bonus", "it is for training.student_loss = 'reinforce'"
        if not channel.discrete:
            costs = "channel.length_cost channel.entropy_cost"
            sampling = "channel.exploration channel.fixed_length evaluation.greedy"
            yield f"{costs} {sampling} evaluation.messages", "no symbols are sent"
        elif channel.fixed_length:
            yield "channel.length_cost", "channel.fixed_length makes all messages equally long"
        if is_own(agents.teacher) and (agents.student not in SEQUENTIAL or agents.student_hidden):
            yield "agents.hidden", "your own teacher sets its own sizes"
        if agents.student not in SEQUENTIAL:
            yield "agents.student_hidden", "the student has no hidden state of Signalry's"
        if agents.student not in RECURRENT:
            yield "agents.student_embedding", "the student is not a GRU or an LSTM"
        if agents.teacher not in RECURRENT:
            if agents.student not in RECURRENT:
                yield "agents.embedding", "neither agent is a GRU or an LSTM"
            elif agents.student_embedding:
                yield "agents.embedding", "agents.student_embedding takes its place"
        if agents.encoder == "identity":
            yield "training.muon_rate", "this encoder has no weights"
        if "transformer" not in networks:
            yield "agents.layers agents.heads", "neither agent is a Transformer"
        if not prototypes:
            dropout = " agents.dropout" * (is_own(agents.student) or naming)
            of_state = "agents.normalise_state agents.sees_distractors"
            yield of_state + dropout, "this teacher has no prototypes"
        if agents.teacher != "lexical":
            yield "training.simplicity", "it is for the lexical teacher"
        if not self.coupling.infers_jointly:
            yield "coupling.candidates coupling.listening", "there is no joint inference"
        if is_own(self.game) or vectors or (world.drawn and not drawn):
            yield (
                "training.pool",
                "it is for encoders of pixels in a built-in game that is not stored",
            )
        if self.evaluation.validate_every >= self.steps:
            yield "evaluation.stop_at", "evaluation.validate_every leaves no earlier validation"
        if not self.draws_images:
            yield "evaluation.pool", "it is for images that ShapeWorld draws for a built-in game"
        if self.game != "ref" or world.classes or (world.drawn and not drawn):
            reason = "it is for the ref game on drawn shapes or on attributes"
            yield "training.hide_held_out", reason
        if self.game == "ref" or self.set_size == 1:
            yield "training.neighbour_loss", "it is for boards with several different targets"
        if not training.new_teacher_every:
            yield "training.imitation_steps", "training.new_teacher_every is 0"
        if not training.new_student_every or self.freeze:
            yield "training.student_warmup", "no student is reset beside a teacher who learns"
        for key in ("new_student_every", "new_teacher_every"):
            if getattr(training, key) >= self.steps:
                yield f"training.{key}", "the run ends before then"
