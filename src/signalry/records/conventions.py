"""How words and accuracy change as pairs name the same things again. None means undefined."""

from pydantic import BaseModel

from signalry.records.analysis import Display

MEASURES = {
    "accuracy": Display(title="Accuracy", format=".1%"),
    "words": Display(title="Words", format=".2f"),
    "novelty": Display(title="Novelty", format=".2f"),
    "likeness_within": Display(title="Likeness within pairs", format=".2f"),
    "likeness_between": Display(title="Likeness between pairs", format=".2f"),
}


class RepetitionFigures(BaseModel):
    repetition: int
    trials: int
    """A group's trial counts once, however many matchers it has."""
    pairs: int
    answered: int
    timed_out: int
    errors: int
    """These three count choices, of which a group's trial has one for each matcher."""
    accuracy: float | None
    """Over the answered choices."""
    words: float | None
    """Over the trials with an utterance."""
    novelty: float | None
    likeness_within: float | None
    """Both compare an utterance with the pair's last one for the same target."""
    likeness_between: float | None
    """Of different pairs' utterances for the same target, at this repetition."""
    intervals: dict[str, tuple[float, float]]
    """95% bootstrap intervals, which resample pairs."""
    undefined: dict[str, str]
    """Why a figure is None, or under "intervals.NAME" why it has no interval."""
