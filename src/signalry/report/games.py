"""Example games, drawn as SVG pictures that wrap like words."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from PIL import Image

from signalry.records.trial import Trial, message_text
from signalry.report.tables import Cell, Table, short

if TYPE_CHECKING:
    from signalry.experiments.runs.probing import ExampleGame

_MOST_IN_A_ROW = 10
_ROW_WIDTH = 430
Drawer = Callable[[str], Image.Image]  # an item's picture, by its name

_SIDE = 144  # pixels stored for each picture


@dataclass
class Games:
    kind: ClassVar[str] = "games"
    title: str
    caption: str
    layout: str  # the macro of games.html that draws them
    games: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)
    folded: bool = False  # shown only when the reader opens it


def example_games(name: str, examples: Sequence["ExampleGame"], *, cropped: bool) -> Games:
    games = []
    for example in examples:
        trial = example.trial
        discrete = trial.message_log_probability is not None
        games.append(
            {
                "trial": trial,
                "step": _step(trial),
                "message": list(map(str, trial.message)) if discrete else None,
                "speaker": _rows(
                    example.speaker_pictures, trial.speaker_board, trial.speaker_targets, None
                ),
                "listener": _rows(
                    example.listener_pictures,
                    trial.listener_board,
                    trial.listener_targets,
                    trial.picks,
                ),
            }
        )
    caption = (
        "The first test game with a seen concept and with an unseen one, whatever the outcome. "
        "On each board the targets are above and "
        "the distractors below; the agents get them shuffled. A frame marks each image that the "
        "student picked, and a cross each that it judged wrongly."
    ) + " The images' black margins are cropped." * cropped
    crowded = any(len(one.trial.speaker_targets) > _MOST_IN_A_ROW for one in examples)
    notes = [f"Each row shows its first {_MOST_IN_A_ROW} images."] if crowded else []
    return Games(f"Example games: {name}", caption, "sets", games, notes)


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


def clicked_games(title: str, caption: str, trials: dict[str, Trial], image: Drawer) -> Games:
    """Games in English on the listener's board, by their headings."""
    games = [
        {
            "heading": heading,
            "said": short(message_text(trial.message)),
            "outcome": trial.outcome,
            "tiles": [
                {"name": name, "png": _png(image(name)), "target": place in trial.listener_targets}
                | {"picked": place in trial.picks}
                for place, name in enumerate(trial.listener_board)
            ],
        }
        for heading, trial in trials.items()
    ]
    return Games(title, caption, "clicks", games)


def _rows(
    images: list[Image.Image], names: list[str], targets: list[int], picks: list[int] | None
) -> list[list[dict[str, Any]]]:
    def tile(place: int) -> dict[str, Any]:
        picked = picks is not None and place in picks
        wrong = picks is not None and picked != (place in targets)
        return {
            "name": names[place],
            "png": _png(images[place]),
            "picked": picked,
            "wrong": wrong,
        }

    distractors = [place for place in range(len(names)) if place not in targets]
    return [list(map(tile, places[:_MOST_IN_A_ROW])) for places in (targets, distractors)]


def _png(image: Image.Image) -> str:
    # Enlarged here, since not every program that reads SVG keeps pixels sharp.
    enlarged = image.width < _SIDE
    image = image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST if enlarged else None)
    content = io.BytesIO()
    image.save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()
