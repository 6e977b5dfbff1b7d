"""Example games, drawn as SVG pictures that wrap like words."""

import base64
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from PIL import Image

from signalry.core import SignalryError
from signalry.experiments.folders import StudyFolder
from signalry.records.trial import Role, Trial, message_text
from signalry.report.charts import Figure, Json
from signalry.report.tables import Cell, Table, short

if TYPE_CHECKING:
    from signalry.experiments.runs.testing import ExampleGame

_MOST_IN_A_ROW = 10
_ROW_WIDTH = 430
_SIDE = 144  # pixels stored for each picture


class Games(Figure):
    """Its plot holds the `games`, and the `layout`: the macro of games.html that draws them."""

    kind = "games"


def example_games(name: str, examples: Sequence["ExampleGame"], *, cropped: bool) -> Games:
    games = [
        {
            "trial": one.trial,
            "step": _step(one.trial),
            "speaker": _rows(one.speaker_pictures, one.trial, "speaker"),
            "listener": _rows(one.listener_pictures, one.trial, "listener"),
        }
        for one in examples
    ]
    caption = (
        "The first test game with a seen concept and with an unseen one, whatever the outcome. "
        "On each board the targets are above and the distractors below; the agents get them "
        "shuffled. A frame marks each image that the student picked, and a cross each that it "
        "judged wrongly."
    ) + " The images' black margins are cropped." * cropped
    crowded = any(len(one.trial.speaker_targets) > _MOST_IN_A_ROW for one in examples)
    notes = [f"Each row shows its first {_MOST_IN_A_ROW} images."] if crowded else []
    return Games(f"Example games: {name}", caption, {"layout": "sets", "games": games}, notes)


def named_items(name: str, trials: Sequence[Trial]) -> Table:
    """Games of reconstruction, which have no board to draw."""

    def values(trial: Trial, places: list[int]) -> str:
        return ", ".join(trial.listener_board[place] for place in places)

    rows: list[list[Cell]] = [
        [
            values(trial, trial.listener_targets),
            "seen" if trial.seen else "unseen",
            "(no symbols)"
            if trial.message_log_probability is None
            else message_text(trial.message) or "(empty)",
            values(trial, trial.picks),
        ]
        for trial in trials
    ]
    columns = ["The teacher saw", "Split", "Message", "The student named"]
    caption = "The first test games, whatever the outcome."
    return Table(f"Example games: {name}", caption, columns, rows)


def _step(trial: Trial) -> int:
    """From one picture to the next. Smaller boards have room for larger pictures."""
    most = max(len(trial.speaker_targets), len(trial.speaker_board) - len(trial.speaker_targets))
    return _ROW_WIDTH // min(max(most, 5), _MOST_IN_A_ROW)


def clicked_games(folder: StudyFolder, caption: str, trials: dict[str, Trial]) -> Games | str:
    """A study's games on the listener's board, by their headings."""
    from signalry.experiments.build import create_game, open_dataset  # torch is slow to import

    config = folder.config()
    try:
        picture = open_dataset(config, create_game(config), folder).picture
        games = [
            {
                "heading": heading,
                "said": short(message_text(trial.message)),
                "outcome": trial.outcome,
                "tiles": _tiles(map(picture, trial.listener_board), trial, "listener"),
            }
            for heading, trial in trials.items()
        ]
    except SignalryError as error:  # a study is often passed on without its data
        return f"No games are shown: {error}."
    return Games("Games from the study", caption, {"layout": "clicks", "games": games})


def _tiles(images: Iterable[Image.Image], trial: Trial, role: Role) -> list[Json]:
    board, targets = getattr(trial, f"{role}_board"), getattr(trial, f"{role}_targets")
    picks = trial.picks if role == "listener" else []
    return [
        {"name": board[n], "image": image, "target": n in targets, "picked": n in picks}
        for n, image in enumerate(images)
    ]


def _rows(images: Iterable[Image.Image], trial: Trial, role: Role) -> list[list[Json]]:
    tiles = _tiles(images, trial, role)
    return [[t for t in tiles if t["target"] == side][:_MOST_IN_A_ROW] for side in (True, False)]


def png(image: Image.Image) -> str:
    # Enlarged here, since not every program that reads SVG keeps pixels sharp.
    enlarged = image.width < _SIDE
    image = image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST if enlarged else None)
    content = io.BytesIO()
    image.save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()
