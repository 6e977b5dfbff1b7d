"""Seats two players at games in English, and records what each did."""

from collections.abc import Sequence

import torch

from signalry.agents.language.roles import Player, as_sets, picked
from signalry.games.setups import Setup
from signalry.records.trial import Trial


def play(
    speaker: Player, listener: Player, setups: Sequence[Setup], rng: torch.Generator
) -> list[Trial]:
    """The speaker gets its own board and targets; the listener, its own board and the text."""
    boards, many = [setup.speaker_board for setup in setups], setups[0].game != "ref"
    targets = as_sets([setup.speaker_targets for setup in setups], len(boards[0]))
    said = speaker.speaker.speak(boards, targets, rng)
    boards = [setup.listener_board for setup in setups]
    scores = listener.listener.listen(boards, [utterance.text for utterance in said], rng)
    trials = []
    moves = zip(setups, said, picked(scores, many=many), strict=True)
    for setup, utterance, (picks, chance) in moves:
        wrong = len(set(picks) ^ set(setup.listener_targets))
        trials.append(
            Trial(
                **vars(setup),
                speaker=speaker.name,
                listener=listener.name,
                message=utterance.text,
                picks=picks,
                outcome="failure" if wrong else "success",
                accuracy=round(1 - wrong / len(setup.listener_board), 6) if many else None,
                message_log_probability=utterance.log_probability,
                pick_log_probability=chance,
            )
        )
    return trials
