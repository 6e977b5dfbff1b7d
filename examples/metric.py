"""A metric of your own. In this folder, try:

    PYTHONPATH=. signalry analyze RUN --metric metric:Ambiguity

`signalry sweep` and `signalry report` take the same option, and Python takes metrics=[Ambiguity].
"""

from collections import defaultdict

from signalry.metrics import Metric, UndefinedError


class Ambiguity(Metric):
    """The share of distinct messages that were sent for more than one meaning."""

    title = "Ambiguous messages"
    format = ".1%"

    def __call__(self, messages, meanings):
        if len(set(meanings)) < 2:
            raise UndefinedError("there is only one meaning")
        sent_for = defaultdict(set)
        for message, meaning in zip(messages, meanings, strict=True):
            sent_for[message].add(meaning)
        return sum(len(own) > 1 for own in sent_for.values()) / len(sent_for)
