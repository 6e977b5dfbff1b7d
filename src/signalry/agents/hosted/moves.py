"""Reads a move out of a model's reply. In doubt it is unreadable, since a guess would be scored."""

import re

from signalry.agents.hosted.endpoint import Reply
from signalry.agents.hosted.prompts import MAX_MESSAGE
from signalry.games.player import UnreadableMoveError

_LABEL = r"(?:item|image|picture|option|number)s? ?#?"
_NUMBER = rf"(?:{_LABEL}|#)?\d{{1,3}}"
_ANSWER = re.compile(
    r"(?:.*\banswer(?: is)?:? ?|i (?:pick|choose) |it is |it's )?"
    rf"(?P<picks>none|{_NUMBER}(?:(?:,? and |[,;] ?| ){_NUMBER})*)[.!]?"
)
_DOUBT = re.compile(
    r"\b(?:no|not|cannot|none|neither|nor|or|except|unless|unable|other)\b|n['\u2019]t\b|\?"
)


def read_message(reply: Reply) -> str:
    text = "".join(c if c.isprintable() else " " for c in _spoken(reply)[:MAX_MESSAGE])
    text = " ".join(text.split())
    if quoted := re.fullmatch(r'["“]([^"“”]*)["”]', text):
        text = quoted[1].strip()
    if not text:
        raise UnreadableMoveError
    return text


def read_picks(reply: Reply, size: int, *, many: bool) -> set[int]:
    """Places from 0, out of a reply that numbers them from 1.

    >>> read_picks(Reply("Items 1 and 3."), 4, many=True)
    {0, 2}
    """
    if reply.cut_short:
        raise UnreadableMoveError
    text = re.sub(r"""[*`"“”\[\]{}()]""", "", _spoken(reply).lower())
    found = _answers(text, many=many)
    if len(found) != 1:
        raise UnreadableMoveError
    [numbers] = found
    if not all(1 <= number <= size for number in numbers) or not (many or len(numbers) == 1):
        raise UnreadableMoveError
    return {number - 1 for number in numbers}


def _answers(text: str, *, many: bool) -> set[frozenset[int]]:
    """Each set of numbers that the text can be taken to give."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    matches = [_ANSWER.fullmatch(line) for line in lines if len(line) <= MAX_MESSAGE]
    answers = [match for match in matches if match]
    if stated := [match for match in answers if "answer" in match[0]]:
        return {_numbers(stated[-1]["picks"])}
    found = {_numbers(match["picks"]) for match in answers}
    if many and len(answers) == len(lines) > 1 and all(len(one) == 1 for one in found):
        return {_numbers(text)}  # one on each line
    if any(re.match(_LABEL, match[0]) for match in answers):
        return found | {_numbers(text)}  # "Item 1" may be a heading, with other items to follow
    if not (found or many or _DOUBT.search(text)) and re.search(rf"\b{_LABEL}\d", text):
        return {_numbers(text)}  # as in "The red one is item 2."
    return found


def _numbers(text: str) -> frozenset[int]:
    return frozenset(map(int, re.findall(r"\d{1,9}", text)))


def _spoken(reply: Reply) -> str:
    """Without the thoughts that reasoning models put first, finished or not."""
    return reply.text.rpartition("</think>")[2].partition("<think>")[0].strip()
