"""What may be set for a hosted model."""

import os
from typing import Any, Self

from pydantic import Field

from signalry.core import Settings, SignalryError, parse
from signalry.core.address import Address


class ModelOptions(Settings):
    """These decide what it says, so they are part of its name, which a study stores."""

    history: int = Field(default=60, ge=0, le=2000)
    """How many of the pair's latest trials it is told of."""
    instructions: str = ""
    """Added to the rules of the game."""
    # The rest are sent only if set, since some models refuse each of them.
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: str | None = None

    @property
    def sampling(self) -> dict[str, Any]:
        return self.model_dump(exclude={"history", "instructions"}, exclude_none=True)

    @classmethod
    def of(cls, setting: str, address: Address) -> Self:
        return parse(cls, address.options, f"the options of the {setting}")


class Limits(Settings):
    """These come from the environment, so they may change when a job resumes."""

    timeout: float = Field(default=600, gt=0, le=86_400)
    """Seconds to wait for one reply."""
    retries: int = Field(default=5, ge=0, le=100)
    concurrency: int = Field(default=8, ge=1, le=256)
    """Requests that one player has open at a time."""

    @classmethod
    def from_environment(cls) -> Self:
        given: dict[str, float] = {}
        for name in cls.model_fields:
            variable = f"SIGNALRY_HOSTED_{name.upper()}"
            if text := os.environ.get(variable, "").strip():
                try:
                    given[name] = int(text) if text.isdigit() else float(text)
                except ValueError:
                    raise SignalryError(f"{variable} = {text!r:.60}: give a number") from None
                parse(cls, given, variable)
        return cls.model_validate(given)
