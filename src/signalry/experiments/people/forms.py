"""The quiz before a session, and the questions after it."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from signalry.core import Settings

MAX_QUESTIONS = 50
MAX_ANSWER = 2000  # characters

# TOML and the command line read 4711 as a number.
Text = Annotated[str, BeforeValidator(lambda text: str(text) if type(text) is int else text)]


class _Question(Settings):
    question: str = Field(min_length=1, max_length=2000)
    choices: list[Annotated[Text, Field(min_length=1, max_length=500)]] = Field([], max_length=50)

    @model_validator(mode="after")
    def _choices_differ(self) -> Self:
        if len(set(self.choices)) < len(self.choices):
            raise ValueError(f"the question {self.question!r:.60} has one choice twice")
        return self


class QuizQuestion(_Question):
    answer: Text

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if len(self.choices) < 2 or self.answer not in self.choices:
            raise ValueError(
                f"live.quiz: {self.question!r:.60} needs two choices or more, and an answer that "
                "is spelled exactly like one of them"
            )
        return self


class ClosingQuestion(_Question):
    """Without choices, it takes free text."""

    name: Text
    required: bool = False

    @model_validator(mode="after")
    def _can_name_a_column(self) -> Self:
        if not (self.name.isprintable() and self.name.strip() and len(self.name) <= 60):
            raise ValueError(
                f"live.questions: the name {self.name!r:.70} heads a column, so give one of 1 to "
                "60 characters on one line"
            )
        return self
