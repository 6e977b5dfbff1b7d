"""What a system may learn from its trials: its own action, and whether the trial succeeded."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from signalry.records.trial import Trial, message_text


@dataclass(frozen=True)
class Example:
    board: tuple[str, ...]
    places: tuple[int, ...]  # a listener's own picks, or the targets that a speaker was given
    utterance: str
    # For a failure, the log-probability of the action when it was taken; None for a success.
    failed_at: float | None = None


@dataclass
class Examples:
    listening: list[Example] = field(default_factory=list)
    speaking: list[Example] = field(default_factory=list)


def examples_from(trials: Iterable[Trial], *, sharing: bool) -> Examples:
    """Trials between partners train both roles. With `sharing`, so do a system's own successes."""
    found = Examples()
    for trial in trials:
        if trial.outcome not in ("success", "failure") or not trial.message:
            continue
        text, success = message_text(trial.message).lower(), trial.outcome == "success"
        if trial.role == "speaker":
            board, places = trial.speaker_board, trial.speaker_targets
            logged = trial.message_log_probability
        else:
            board, places, logged = trial.listener_board, trial.picks, trial.pick_log_probability
        if not success and (trial.role is None or logged is None):
            continue  # somebody else's mistake
        example = Example(tuple(board), tuple(places), text, None if success else logged)
        both = trial.role is None or (sharing and success)
        if both or trial.role == "listener":
            found.listening.append(example)
        if both or trial.role == "speaker":
            found.speaking.append(example)
    return found
