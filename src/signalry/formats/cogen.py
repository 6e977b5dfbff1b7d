"""The JSON in which CoGen's trials were released: board key, then trial index, then a trial."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from signalry.core import SignalryError
from signalry.formats.clicks import click_trial, one_message
from signalry.formats.tables import TableOptions
from signalry.formats.tables.keyed import whole_json
from signalry.records.trial import Trial

_BOARD_KEY = re.compile(r"r(?P<round>\d+)_(?P<system>.+)_(?P<role>speaker|listener)_\d+")
_PEOPLE = "human"  # the system's name in games between people
_REDO = "redo"
_NO_SELECTION = ("", "no_clicks", "timed_out", _REDO)


class _Released(BaseModel):
    speaker_context: list[str]
    listener_context: list[str]
    gt_target: str | None = None
    human_target: Any = None
    selection: str | None
    chat: str | list[str] | None = None
    reward: float | None = None
    round: int | None = None
    listener_logp: float | None = Field(None, le=0)
    speaker_logp: float | None = Field(None, le=0)


def read_cogen(path: Path, options: TableOptions) -> list[Trial]:
    """Boards in the file's order, and each board's trials by index. A board is a game."""
    boards = whole_json(path, options)
    if not (isinstance(boards, dict) and all(isinstance(b, dict) for b in boards.values())):
        raise SignalryError(
            f"{path} is not CoGen's released trials; it should map each board's key to its "
            "trials, by index"
        )
    trials = []
    for number, (key, board) in enumerate(boards.items(), 1):
        # A key of another form may be a worker's id.
        pair = f"{path.stem}/{key if _BOARD_KEY.fullmatch(key) else number}"
        mentions: Counter[str] = Counter()
        for index in sorted(board, key=int) if all(map(str.isdecimal, board)) else board:
            place = f"{path}, board {key!r:.80}, trial {index!r:.20}"
            try:
                trial = _trial(key, _Released.model_validate(board[index]))
            except ValidationError as error:
                fault = error.errors()[0]
                cause = f"{fault['loc'][0]}: {fault['msg']}" if fault["loc"] else "not an object"
                raise SignalryError(f"{place}: {cause}") from error
            except ValueError as error:
                raise SignalryError(f"{place}: {error}") from error
            target = trial.target
            trials.append(replace(trial, pair=pair, repetition=mentions[target] + 1))
            mentions[target] += bool(trial.message)
    return trials


def _trial(key: str, released: _Released) -> Trial:
    choice = None if released.selection in _NO_SELECTION else released.selection
    is_void = released.selection == _REDO
    trial = _click(released, choice, None if is_void else released.reward)
    chat = [released.chat] if isinstance(released.chat, str) else released.chat or []
    trial = replace(
        trial,
        message=one_message(chat),
        message_log_probability=released.speaker_logp,
        pick_log_probability=released.listener_logp,
        round=released.round,
        purpose="excluded" if is_void else None,
    )
    if not (named := _BOARD_KEY.fullmatch(key)):
        return trial
    system = named["system"]
    trial = replace(trial, condition=system, round=int(named["round"]))
    if system == _PEOPLE:
        return trial
    trial = replace(trial, system=system)
    if named["role"] == "speaker":
        return replace(trial, role="speaker", speaker=system)
    return replace(trial, role="listener", listener=system)


def _click(released: _Released, choice: str | None, reward: float | None) -> Trial:
    """`human_target` is the target where `gt_target` is absent, or does not explain the reward."""
    targets = [t for t in (released.gt_target, released.human_target) if isinstance(t, str) and t]
    if not targets:
        raise ValueError("it has neither gt_target nor human_target")
    for target in targets:
        trial = click_trial(released.speaker_context, released.listener_context, target, choice)
        if reward is None or (reward > 0) == (trial.outcome == "success"):
            return trial
    raise ValueError(
        f"reward is {reward:g}, but the target and selection make it a {trial.outcome}; "
        "correct one of them"
    )
