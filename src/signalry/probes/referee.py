"""Seats two players at games in English, and records what each did."""

from collections.abc import Sequence

import torch

from signalry.agents.language.roles import Player, as_sets, picked
from signalry.games.reference import Setting
from signalry.records.trial import Trial


def play(
    speaker: Player, listener: Player, settings: Sequence[Setting], rng: torch.Generator
) -> list[Trial]:
    """The speaker gets its own board and targets; the listener, its own board and the text."""
    boards, many = [setting.speaker_board for setting in settings], settings[0].game != "ref"
    targets = as_sets([setting.speaker_targets for setting in settings], len(boards[0]))
    said = speaker.speaker.speak(boards, targets, rng)
    boards = [setting.listener_board for setting in settings]
    scores = listener.listener.listen(boards, [utterance.text for utterance in said], rng)
    trials = []
    moves = zip(settings, said, picked(scores, many=many), strict=True)
    for setting, utterance, (picks, chance) in moves:
        wrong = len(set(picks) ^ set(setting.listener_targets))
        trials.append(
            Trial(
                **vars(setting),
                speaker=speaker.name,
                listener=listener.name,
                message=utterance.text,
                picks=picks,
                outcome="failure" if wrong else "success",
                accuracy=round(1 - wrong / len(setting.listener_board), 6) if many else None,
                message_log_probability=utterance.log_probability,
                pick_log_probability=chance,
            )
        )
    return trials
