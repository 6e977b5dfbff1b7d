"""How well a language can be rebuilt from its parts (ACRe), and the file that keeps the answer."""

import json
from pathlib import Path

from pydantic import BaseModel

from signalry.core import Format, reading, write

FORMAT = Format("acre", 1)
FILE = "acre.json"
# Each source of messages, with its name for readers.
SPEAKERS = {
    "teacher": "Teacher's own",
    "acre": "ACRe",
    "nearest": "Nearest concept",
    "any": "Any message",
}


class Scores(BaseModel):
    """The student's accuracy with each source of messages."""

    teacher: float
    acre: float
    nearest: float
    """A teacher's message for the fitted concept nearest in edit distance, other than this one."""
    any: float
    """A teacher's message for any fitted concept."""


class ConceptScores(BaseModel):
    concept: str
    seen: bool
    """Whether the agents trained on it."""
    games: int
    accuracy: Scores
    rebuilt: list[int]
    """ACRe's commonest message."""


class Acre(BaseModel):
    """Accuracies are plain means over concepts."""

    game: str
    held_out: Scores
    """On the compound concepts whose messages ACRe never saw."""
    fitted: Scores
    """On the other compound concepts."""
    concepts: list[ConceptScores]
    """Each held-out concept that was played."""
    messages: int
    """How many of the teacher's messages ACRe was fitted to."""
    steps: int
    seed: int


def write_acre(run: Path, result: Acre) -> None:
    write(run / FILE, json.dumps(FORMAT.stamp | result.model_dump(), indent=2) + "\n")


def read_acre(run: Path) -> Acre | None:
    """What was last measured for a run, if anything."""
    path = run / FILE
    if not path.exists():
        return None
    with reading(path, "ACRe's results"):
        return Acre.model_validate(FORMAT.check(json.loads(path.read_bytes()), path))
