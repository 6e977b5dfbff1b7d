"""Seats two players at reference games, and records what each did."""

from collections.abc import Sequence

import torch

from signalry.agents.language.roles import Player, Utterance
from signalry.games.reference import Setting
from signalry.records.trial import Trial


def describe(speaker: Player, settings: Sequence[Setting], rng: torch.Generator) -> list[Utterance]:
    boards = [setting.speaker_board for setting in settings]
    targets = torch.tensor([[name == s.target for name in s.speaker_board] for s in settings])
    return speaker.speaker.speak(boards, targets, rng)


def play(
    speaker: Player, listener: Player, settings: Sequence[Setting], rng: torch.Generator
) -> list[Trial]:
    """The listener gets its own board and the text, and nothing else."""
    said = describe(speaker, settings, rng)
    boards = [setting.listener_board for setting in settings]
    scores = listener.listener.listen(boards, [utterance.text for utterance in said], rng)
    chances, picks = (column.tolist() for column in scores.log_softmax(1).max(1))
    return [
        Trial(
            speaker=speaker.name,
            listener=listener.name,
            speaker_board=setting.speaker_board,
            speaker_targets=[setting.speaker_board.index(setting.target)],
            listener_board=setting.listener_board,
            listener_targets=[setting.listener_board.index(setting.target)],
            message=utterance.text,
            picks=[pick],
            outcome="success" if setting.listener_board[pick] == setting.target else "failure",
            message_log_probability=utterance.log_probability,
            pick_log_probability=chance,
        )
        for setting, utterance, pick, chance in zip(settings, said, picks, chances, strict=True)
    ]
