"""Word-level measures of utterances in a natural language."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from statistics import fmean

from signalry.metrics.labels import UndefinedError

_WORD = re.compile(r"[^ ']+(?:'[^ ']+)*")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA")


def words(text: str) -> list[str]:
    """Lower-cased runs of letters, marks and digits, in any script.

    Each Chinese or Japanese character, and each symbol such as an emoji, is a word.

    >>> words("The dog's left-hand ear, 小狗!")
    ['the', "dog's", 'left', 'hand', 'ear', '小', '狗']
    """
    return _WORD.findall("".join(map(_spaced, unicodedata.normalize("NFC", text.lower()))))


def vocabulary(utterances: Iterable[str]) -> set[str]:
    """The distinct words.

    >>> sorted(vocabulary(["A dog", "a cat"]))
    ['a', 'cat', 'dog']
    """
    return {word for utterance in utterances for word in words(utterance)}


def snd(utterances: Sequence[str], items: Sequence[Hashable]) -> float:
    """Shape naming divergence (Ji et al., 2022), from 0 (all agree) to 1 (no word is shared).

    For each word, the share of the same item's other utterances that lack it; averaged over
    words, then utterances, then items. Utterances without words are skipped, and so are
    items left with only one.

    >>> snd(["big dog", "dog"], ["A", "A"])
    0.25
    """
    return fmean(snd_by_item(utterances, items))


def snd_by_item(utterances: Sequence[str], items: Sequence[Hashable]) -> list[float]:
    by_item = defaultdict(list)
    for utterance, item in zip(utterances, items, strict=True):
        if said := words(utterance):
            by_item[item].append(said)
    if not (divergences := [_divergence(said) for said in by_item.values() if len(said) > 1]):
        raise UndefinedError("no item was described twice")
    return divergences


def _divergence(utterances: list[list[str]]) -> float:
    count = len(utterances)
    using = Counter(word for said in utterances for word in set(said))
    return fmean(fmean(count - using[word] for word in said) for said in utterances) / (count - 1)


@cache
def _spaced(character: str) -> str:
    # By category, because `\w` would cut words at the vowel marks of Indic scripts.
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if name in ("APOSTROPHE", "RIGHT SINGLE QUOTATION MARK"):
        return "'"
    if category == "Cf" or name.startswith("VARIATION SELECTOR"):
        return ""
    if category == "So" or (category == "Lo" and name.startswith(_UNSPACED_SCRIPTS)):
        return f" {character} "
    return character if category[0] in "LMN" else " "
