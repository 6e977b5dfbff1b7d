"""Marks the quiz, and checks the answers to the closing questions."""

from http import HTTPStatus

from signalry.experiments.people.forms import MAX_ANSWER
from signalry.experiments.people.settings import LiveSettings
from signalry.live.guards import RequestError
from signalry.records.live import Person


def quiz_is_due(player: Person, settings: LiveSettings) -> bool:
    has_begun = player.quiz_passed or player.practised
    return bool(settings.quiz) and not (has_begun or player.queued or player.ending)


def questions_are_due(player: Person, settings: LiveSettings) -> bool:
    has_played = player.earned_code and player.played > 0
    return bool(settings.questions) and has_played and player.answers is None


def after_quiz(player: Person, answers: list[str], settings: LiveSettings) -> Person:
    quiz = settings.quiz
    chosen = (answer in one.choices for answer, one in zip(answers, quiz, strict=True))
    if len(answers) != len(quiz) or not all(chosen):
        raise _refused("Choose one answer to each question.")
    if answers == [one.answer for one in quiz]:
        return player.but(quiz_passed=True)
    failures = player.quiz_failures + 1
    ending = "failed quiz" if failures >= settings.quiz_attempts else None
    return player.but(quiz_failures=failures, ending=ending)


def after_questions(player: Person, given: dict[str, str], settings: LiveSettings) -> Person:
    answers = {}
    for number, one in enumerate(settings.questions, 1):
        answer = given.get(one.name, "")
        if one.choices and answer not in ("", *one.choices):
            raise _refused(f"Choose one of the answers to question {number}.")
        if len(answer) > MAX_ANSWER:
            raise _refused(f"Answer question {number} in at most {MAX_ANSWER:,} characters.")
        if one.required and not answer.strip():
            raise _refused(f"Please answer question {number}.")
        answers[one.name] = answer.strip()
    return player.but(answers=answers)


def _refused(advice: str) -> RequestError:
    return RequestError(HTTPStatus.UNPROCESSABLE_ENTITY, advice)
