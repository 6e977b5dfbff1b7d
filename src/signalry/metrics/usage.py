"""How long messages are, and which symbols they use."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from signalry.metrics.labels import Column, UndefinedError, code, sequences


def message_length(messages: Column, *, eos: Hashable | None = None) -> float:
    """The mean number of symbols in a message, without its end mark.

    >>> message_length([[4, 0, 7], [4, 5, 0]], eos=0)
    1.5
    """
    labels, distinct = code(messages, eos)
    if not len(labels):
        raise UndefinedError("there are no rows")
    return float(np.array(list(map(len, sequences(distinct))))[labels].mean())


def vocabulary_use(messages: Column, *, eos: Hashable | None = None) -> dict[Any, int]:
    """How often each symbol occurs, the commonest first. Its length is the vocabulary in use.

    >>> vocabulary_use([[4, 0, 7], [4, 5, 0]], eos=0)
    {4: 2, 5: 1}
    """
    labels, distinct = code(messages, eos)
    counts: Counter[Any] = Counter()
    for message, times in zip(sequences(distinct), np.bincount(labels).tolist(), strict=True):
        for symbol in message:
            counts[symbol] += times
    return dict(counts.most_common())


def vocabulary_size(messages: Column) -> int:
    return len({symbol for message in sequences(code(messages).distinct) for symbol in message})


def row_count(column: Column) -> int:
    return len(code(column).labels)


def distinct_count(column: Column) -> int:
    return len(code(column).distinct)
