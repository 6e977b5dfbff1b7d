"""Notices messages that go on after an end mark, of which only the user can be sure."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

from signalry.formats.cells import Message, Symbol

_USUAL_NUMBERS = (0, -1)
_NAMED = re.compile(r"(?i:</s>|[<\[]\|?(eos|end|endoftext|pad)\|?[>\]])|EOS|PAD")
_FEWEST_FOR_ANY_NUMBER = 8  # in fewer messages, some symbol is often in all by chance


def likely_end_mark(messages: Iterable[Message]) -> tuple[Symbol, Message] | None:
    """A symbol that behaves as an end mark or as padding, and a message that goes on after it.

    >>> likely_end_mark([(1, 0, 5, 2), (2, 3, 0, 1)])
    (0, (1, 0, 5, 2))
    >>> likely_end_mark([(0, 0), (0, 1), (1, 0), (1, 1)]) is None
    True
    """
    distinct = list(dict.fromkeys(filter(None, messages)))
    symbols = dict.fromkeys(chain.from_iterable(distinct))
    marks: list[Symbol] = [one for one in symbols if isinstance(one, str) and _NAMED.fullmatch(one)]
    marks += [n for n in _USUAL_NUMBERS if n in symbols and _ends_or_pads(n, distinct)]
    if len(distinct) >= _FEWEST_FOR_ANY_NUMBER and len(set(map(len, distinct))) == 1:
        # The rows of a tensor, each of which reaches the mark and none of which starts with it.
        shared = set(distinct[0]).intersection(*distinct) - {said[0] for said in distinct}
        marks[:0] = [one for one in distinct[0] if type(one) is int and one in shared]
    return next(((mark, said) for mark in marks for said in distinct if mark in said[:-1]), None)


def _ends_or_pads(mark: Symbol, messages: Sequence[Message]) -> bool:
    """An ordinary symbol is missing from some messages, and starts others."""
    tails = [said[said.index(mark) :] for said in messages if mark in said]
    places = {said.index(mark) for said in messages if mark in said}
    if len(tails) == len(messages):
        return places != {0}
    pads = all(set(tail) == {mark} for tail in tails)
    ends_most = 2 * len(tails) > len(messages) and len(places) > 1  # the longest need no mark
    return 0 not in places and (pads or ends_most)
