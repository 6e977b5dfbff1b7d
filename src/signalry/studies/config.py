"""Everything that decides a run, and how recipes, files and arguments combine into it."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from signalry.agents.settings import AgentSettings, ChannelSettings
from signalry.errors import SignalryError
from signalry.learning.settings import TrainingSettings
from signalry.records.files import Format, reading
from signalry.settings import Settings, flatten, merge, parse
from signalry.studies.recipes import RECIPES

FORMAT = Format("config", 1)
MAX_FILE_BYTES = 2**20
MAX_GAMES = 10_000_000
# Images on one side of one pass; more would need tens of gigabytes.
MAX_IMAGES_PER_PASS = {"conv4": 20_000, "glance": 500_000}
_FEWEST_GAMES = 120


class EvaluationSettings(Settings):
    validate_every: int = Field(default=156, ge=1)
    """Steps between validations, each of which may choose the best checkpoint."""
    validation_games: int = Field(default=2000, ge=2, le=MAX_GAMES)
    """Games in a validation, half of them with held-out concepts."""
    test_games: int = Field(default=24_000, ge=1, le=MAX_GAMES)
    """Test games for accuracy."""
    messages: int = Field(default=200_000, ge=1, le=MAX_GAMES)
    """Test messages for H(M|C), AMI and topsim."""


class Config(Settings):
    world: Literal["shapeworld"] = "shapeworld"
    """What the agents talk about."""
    data: str | None = Field(default=None, min_length=1)
    """A folder of Mu & Goodman's files, in place of drawn images."""
    game: Literal["ref", "setref", "concept"] = "concept"
    """Which game is played."""
    set_size: int = Field(default=10, ge=1, le=1000)
    """Targets on a board, and distractors too."""
    new_images: float | None = Field(default=None, ge=0, le=1)
    """Share of the student's images that are not the teacher's: 0 in setref, 1 in concept."""
    forced_choice: bool = False
    """In the ref game: the target appears once, and the student picks one image."""
    recipe: Literal["fast", "paper"] = "fast"
    """The settings to start from."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides weights, images and messages."""
    split_seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides which concepts are held out."""
    steps: int = Field(default=15_625, ge=1, le=10**9)
    """Updates of the weights."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:(0|[1-9][0-9]?))?)$")
    """auto, cpu, cuda or cuda:N."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 on a GPU that has it, and for conv4 on a CPU that has it."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads; PyTorch's choice if unset."""
    channel: ChannelSettings = ChannelSettings()
    agents: AgentSettings = AgentSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.forced_choice and self.game != "ref":
            raise ValueError("forced_choice needs game = 'ref'")
        if self.new_images and self.game == "ref":
            raise ValueError("new_images needs game = 'setref' or 'concept'")
        images = 2 * self.set_size * self.training.batch
        if images > (most := MAX_IMAGES_PER_PASS[self.agents.encoder]):
            raise ValueError(
                f"set_size and training.batch put {images:,} images in a pass, and the limit is "
                f"{most:,}; lower training.batch and raise training.passes"
            )
        return self

    @property
    def games_per_step(self) -> int:
        return self.training.batch * self.training.passes

    def in_proportion(self, games: int) -> int:
        """At most as many games as the run trains on, so that a short trial stays short."""
        return min(games, max(_FEWEST_GAMES, self.steps * self.games_per_step))

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        """The settings that differ, other than where the run is carried out."""
        ours, theirs = flatten(self.model_dump()), flatten(other.model_dump())
        changed = (key for key in ours if ours[key] != theirs[key])
        free = ("device", "precision", "threads")
        return {key: (ours[key], theirs[key]) for key in changed if key not in free}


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
    from_file = _with_absolute_data(read_settings(file), file.parent) if file else {}
    given = merge(from_file, _with_absolute_data(arguments, Path()))
    start = base.model_dump() if base else RECIPES.get(str(given.get("recipe", "fast")), {})
    return parse(Config, merge(start, given), f"{file} and arguments" if file else "settings")


def _with_absolute_data(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    data = values.get("data")
    if not (data and isinstance(data, str | Path)):
        return values
    return values | {"data": str((folder / Path(data).expanduser()).resolve())}
