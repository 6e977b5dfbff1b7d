"""The one definition of accuracy over trials, for studies, live play and recorded games."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from math import fsum
from typing import NamedTuple, Self

ANSWERED = ("success", "failure")
# A time-out is a failure to communicate. A player who has gone, or a broken model, is not.
COUNTED = (*ANSWERED, "timeout")


class Tally(NamedTuple):
    """Some trials that ended alike."""

    group: Hashable  # their pair or player; None for a trial that is independent of all others
    outcome: str
    trials: int
    by_picture: float | None  # the sum of their shares of pictures judged rightly, if they have any


class Share(NamedTuple):
    groups: list[tuple[float, int]]  # each group's sum and number of trials, for an interval

    @property
    def trials(self) -> int:
        return sum(count for _, count in self.groups)

    @property
    def value(self) -> float | None:
        return fsum(total for total, _ in self.groups) / self.trials if self.groups else None


class Accuracy(NamedTuple):
    success: Share
    by_picture: Share | None  # None where one picture is picked
    outcomes: dict[str, int]  # of all trials, counted or not

    @property
    def score(self) -> Share:
        """By picture, which is the share of successes where one picture is picked."""
        return self.by_picture or self.success

    @classmethod
    def of(cls, tallies: Iterable[Tally]) -> Self:
        """Both shares are over the same trials, and a time-out scores 0 in both.

        >>> ended = [("a", "success", 3), ("b", "timeout", 1), ("b", "error", 9)]
        >>> found = Accuracy.of(Tally(*some, None) for some in ended)
        >>> found.success.value, found.success.groups
        (0.75, [(3, 3), (0, 1)])
        """
        outcomes: Counter[str] = Counter()
        groups = defaultdict(list)
        for tally in tallies:
            outcomes[tally.outcome] += tally.trials
            if tally.outcome in COUNTED:
                groups[object() if tally.group is None else tally.group].append(tally)
        successes: list[tuple[float, int]] = []
        scores = []
        for own in groups.values():
            right = [one.trials if one.outcome == "success" else 0 for one in own]
            pictures = (
                n if one.by_picture is None else one.by_picture
                for one, n in zip(own, right, strict=True)
            )
            trials = sum(one.trials for one in own)
            successes.append((sum(right), trials))
            scores.append((fsum(pictures), trials))
        is_scored = any(one.by_picture is not None for own in groups.values() for one in own)
        by_picture = Share(scores) if is_scored else None
        return cls(Share(successes), by_picture, dict(sorted(outcomes.items())))
