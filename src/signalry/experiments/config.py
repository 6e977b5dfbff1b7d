"""Everything that decides a run, and how recipes, files and arguments combine into it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import Field, model_validator

from signalry.agents.emergent.settings import AgentSettings, ChannelSettings, CouplingSettings
from signalry.core import Format, Settings, SignalryError, flatten, merge, parse, reading
from signalry.core.code import one_of
from signalry.experiments.recipes import recipe_for
from signalry.learning.settings import TrainingSettings

GameName = Literal["ref", "setref", "concept"]
GAMES: tuple[GameName, ...] = get_args(GameName)
FORMAT = Format("config", 1)
MAX_FILE_BYTES = 2**20
MAX_GAMES = 10_000_000
# Images on one side of one pass; more would need tens of gigabytes.
MAX_IMAGES_PER_PASS = {"conv4": 20_000, "finetune": 5_000}
MAX_IMAGES_PER_LIGHT_PASS = 500_000
PATH_SETTINGS = ("data", "seed_games")
_MAY_MOVE = (*PATH_SETTINGS, "backbone")
_FEWEST_GAMES = 120
_GAME_COUNTS = ("validation_games", "test_games", "messages")


class EvaluationSettings(Settings):
    validate_every: int = Field(default=156, ge=1)
    """Steps between validations, each of which may choose the best checkpoint."""
    validation_games: int = Field(default=2000, ge=2, le=MAX_GAMES)
    """Games in a validation, half of them with held-out concepts."""
    test_games: int = Field(default=24_000, ge=1, le=MAX_GAMES)
    """Test games for accuracy."""
    messages: int = Field(default=200_000, ge=1, le=MAX_GAMES)
    """Test messages for H(M|C), AMI and topsim."""


class MachineSettings(Settings):
    """Where a run or study is carried out, which may change when it resumes."""

    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:(0|[1-9][0-9]?))?)$")
    """auto, cpu, cuda or cuda:N."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 on a GPU that has it, and for large networks on a CPU that has it."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads; PyTorch's choice if unset."""

    def differences(self, other: "MachineSettings") -> dict[str, tuple[Any, Any]]:
        """The settings that differ, other than where the run is carried out."""
        ours, theirs = flatten(self.model_dump()), flatten(other.model_dump())
        changed = (key for key in ours if ours[key] != theirs[key])
        free = MachineSettings.model_fields
        return {key: (ours[key], theirs[key]) for key in changed if key not in free}

    def check_same(self, current: "MachineSettings", saved_in: Path) -> None:
        """That a folder's config.toml is still the one that a file was saved under."""
        for key, (saved, now) in self.differences(current).items():
            if key not in _MAY_MOVE:
                raise SignalryError(
                    f"{saved_in} was saved with {key} = {saved!r}, but config.toml has {now!r}; "
                    "put back the folder's own file"
                )


C = TypeVar("C", bound=MachineSettings)


class Config(MachineSettings):
    world: Annotated[str, one_of("world", "shapeworld", "birds", "folder", "table")] = "shapeworld"
    """shapeworld, birds, folder, table, or module:Class."""
    data: str | None = Field(default=None, min_length=1)
    """The world's files. Without it, shapes are drawn and birds are the fetched copy."""
    backbone: str = Field(default="microsoft/resnet-18", min_length=1)
    """A pretrained image model's hub name or folder: frozen under linear, trained by finetune."""
    augment: bool = False
    """In training, crop, flip and jitter image files, or blend vectors into new classes."""
    game: GameName = "concept"
    """Which game is played."""
    set_size: int = Field(default=10, ge=1, le=1000)
    """Targets on a board, and distractors too."""
    new_images: float | None = Field(default=None, ge=0, le=1)
    """Share of the student's images that are not the teacher's: 0 in setref, 1 in concept."""
    forced_choice: bool = False
    """In the ref game: the target appears once, and the student picks one image."""
    recipe: Literal["fast", "best", "paper"] = "fast"
    """The settings to start from."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides weights, images and messages."""
    split_seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides which concepts and items are held out."""
    steps: int = Field(default=15_625, ge=1, le=10**9)
    """Updates of the weights."""
    channel: ChannelSettings = ChannelSettings()
    agents: AgentSettings = AgentSettings()
    coupling: CouplingSettings = CouplingSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.forced_choice and self.game != "ref":
            raise ValueError("forced_choice needs game = 'ref'")
        if self.new_images and self.game == "ref":
            raise ValueError("new_images needs game = 'setref' or 'concept'")
        if self.world in ("folder", "table") and not self.data:
            raise ValueError(
                f"world = {self.world!r} needs data: name the {self.world} with --data"
            )
        if self.world == "shapeworld" and self.agents.encoder in ("linear", "finetune"):
            raise ValueError(
                f"agents.encoder = {self.agents.encoder!r} is not for ShapeWorld; use 'conv4' or "
                "'glance'"
            )
        if self.augment and self.world == "shapeworld":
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
    def _pressures_fit(self) -> Self:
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


def read_settings(path: Path) -> dict[str, Any]:
    """A TOML file's settings. A run's own config.toml is such a file, with a stamp."""
    with reading(path, "TOML settings"), path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise SignalryError(f"{path} is over 1 MB, too large for a file of settings")
        values = tomllib.loads(content.decode("utf-8-sig"))
    return FORMAT.check(values, path) if values.keys() >= FORMAT.stamp.keys() else values


def resolve(file: Path | None, arguments: dict[str, Any], base: Config | None = None) -> Config:
    """Arguments win over the file, which wins over `base` or else the recipe."""
    given = gather(file, arguments)
    recipe, world = str(given.get("recipe", "fast")), str(given.get("world", "shapeworld"))
    start = base.model_dump() if base else recipe_for(recipe, world)
    config = validated(Config, start, given, file)
    if base or (config.data and config.world == "shapeworld"):  # its files are played to the end
        return config
    if config.steps >= start.get("steps", Config().steps):
        return config
    # So that a short trial stays short, it is tested on no more games than it trains on.
    most = max(_FEWEST_GAMES, config.steps * config.games_per_step)
    sizes = {key: min(getattr(config.evaluation, key), most) for key in _GAME_COUNTS}
    return validated(Config, merge(start, {"evaluation": sizes}), given, file)


def gather(file: Path | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """What the user gave, with absolute paths. Those in a file start from its folder."""
    from_file = _with_absolute_paths(read_settings(file), file.parent) if file else {}
    return merge(from_file, _with_absolute_paths(arguments, Path()))


def validated(kind: type[C], start: dict[str, Any], given: dict[str, Any], file: Path | None) -> C:
    return parse(kind, merge(start, given), f"{file} and arguments" if file else "settings")


def _with_absolute_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    absolute = {}
    for key in PATH_SETTINGS:
        if (path := values.get(key)) and isinstance(path, str | Path):
            with reading(Path(path), f"the path for {key}", RuntimeError):
                absolute[key] = str((folder / Path(path).expanduser()).resolve())
    if isinstance(model := values.get("backbone"), str | Path) and model:
        with reading(Path(model), "the backbone's folder", RuntimeError):
            local = folder / Path(model).expanduser()
            if isinstance(model, Path) or local.is_dir() or model.startswith((".", "~")):
                absolute["backbone"] = str(local.resolve())
    return values | absolute
