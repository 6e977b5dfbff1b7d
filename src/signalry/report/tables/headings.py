"""The heading and format of each figure that runs, studies and sweeps store."""

from signalry.records.analysis import Display
from signalry.records.sweep_results import SweepResults

# Any other title is made from the figure's name.
_TITLES = {
    "entropy": "H(M|C)",
    "ami": "AMI",
    "message_length": "Mean length",
    "all_topsim": "Topsim of all kinds",
    "exact_accuracy.seen": "Exact seen",
    "exact_accuracy.unseen": "Exact unseen",
    "fresh_student.speed": "Fresh student's speed",
    "fresh_student.accuracy": "Fresh student's accuracy",
    "fresh_comprehension": "Unseen phrasings",
    "held_out_comprehension": "Held-out comprehension",
    "held_out_generation": "Held-out generation",
    "snd": "SND",
    "mauve": "MAUVE",
}
_SHARES = ("accuracy.", "exact_accuracy.", "fresh_student.")
_ROLES = ("comprehension", "generation", "_by_picture")
# Of trials that were not answered.
UNANSWERED = {"timeout": "Timed out", "left": "Left", "error": "Errors"}
DEVIATIONS = "Means over runs, with the standard deviation in brackets."


def display(name: str) -> Display:
    """
    >>> [display(name).heading for name in ("accuracy.seen", "topsim_between.edit", "ami")]
    ['Seen %', 'Topsim between, edit', 'AMI']
    """
    words = name.removeprefix("accuracy.").replace("_", " ").replace(".", ", ", 1)
    share = name.startswith(_SHARES) or name.endswith(_ROLES)
    title = _TITLES.get(name) or words[:1].upper() + words[1:]
    return Display(title=title, format=".1%" if share else ".2f")


def sweep_displays(results: SweepResults) -> dict[str, Display]:
    """How to show each measure in a sweep's table."""
    measures = dict.fromkeys(row.measure for row in results.table)
    return {name: results.displays.get(name) or display(name) for name in measures}
