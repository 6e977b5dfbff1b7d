"""A world's own English, which its simulated partner speaks in place of bare labels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Phrasing(NamedTuple):
    """In each sequence, earlier entries are said more often."""

    synonyms: Mapping[str, Sequence[str]]  # for every value of an attribute, its one-word names
    phrases: Sequence[str]  # about one item, with the names of attributes in braces
    reserved_phrases: Sequence[str]  # the same, but held out for evaluation
