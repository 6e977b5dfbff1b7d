"""The table of built-in metrics. A new one needs a row here and a field in `Figures`.

Topsim has no row, because it gives a value and an interval for each distance between meanings.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from signalry.metrics.disentanglement import bosdis, posdis
from signalry.metrics.information import (
    adjusted_mutual_information,
    conditional_entropy,
    entropy,
    mutual_information,
)
from signalry.metrics.labels import Coded
from signalry.metrics.metric import BOTH, MEANINGS, MESSAGES, Metric
from signalry.metrics.usage import distinct_count, message_length, row_count, vocabulary_size


@dataclass
class BuiltIn(Metric):
    name: str = field()
    title: str = field()
    function: Callable[..., float]
    needs: Sequence[str] = BOTH
    format: str = ".3f"
    options: Sequence[str] = ()  # the arguments of `analyze` that the function takes

    def __call__(self, messages: Any, meanings: Any, **options: Any) -> float:
        columns = {"messages": messages, "meanings": meanings}
        return self.function(*(columns[need] for need in self.needs), **options)

    def _evaluate(self, said: Coded, meant: Coded | None, options: Mapping[str, Any]) -> float:
        return self(said, meant, **{key: options[key] for key in self.options if key in options})


_TABLE = (
    BuiltIn("rows", "Rows", row_count, MESSAGES, ".0f"),
    BuiltIn("distinct_messages", "Distinct messages", distinct_count, MESSAGES, ".0f"),
    BuiltIn("distinct_meanings", "Distinct meanings", distinct_count, MEANINGS, ".0f"),
    BuiltIn("vocabulary_size", "Symbols in use", vocabulary_size, MESSAGES, ".0f"),
    BuiltIn("message_length", "Mean length", message_length, MESSAGES),
    BuiltIn("message_entropy", "H(M)", entropy, MESSAGES, options=["unit"]),
    BuiltIn("meaning_entropy", "H(C)", entropy, MEANINGS, options=["unit"]),
    BuiltIn("entropy", "H(M|C)", conditional_entropy, options=["unit", "weighting"]),
    BuiltIn("mutual_information", "Mutual information", mutual_information, options=["unit"]),
    BuiltIn("ami", "AMI", adjusted_mutual_information, options=["normalizer"]),
    BuiltIn("posdis", "Posdis", posdis),
    BuiltIn("bosdis", "Bosdis", bosdis),
)
BUILT_IN = {metric.name: metric for metric in _TABLE}
