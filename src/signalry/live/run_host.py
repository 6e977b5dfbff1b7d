"""A run's teacher and student as opponents for people."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import cast

import numpy as np
import torch
from PIL import Image

from signalry.agents.emergent.channel import END
from signalry.analysis.examples import Example, examples
from signalry.core import SignalryError
from signalry.experiments.folder import RunFolder
from signalry.experiments.runs.testing import open_arena
from signalry.live.host import Opponent, Picked, Rules, Said, data_url
from signalry.records.live import Layout, Message
from signalry.records.trial import Role

SYSTEM = "emergent"
MAX_SET_SIZE = 50
_GAMES = 2**48  # far too many to search for the one that a board belongs to
_KEPT_GAMES = 256


class RunHost:
    """Each trial is one of the run's test games, chosen at random."""

    def __init__(self, folder: RunFolder) -> None:
        config = folder.config()
        channel = config.channel
        if not channel.discrete:
            raise SignalryError(
                f"people need symbols, and {folder.path} has channel.kind = {channel.kind!r}"
            )
        if config.set_size > MAX_SET_SIZE:
            raise SignalryError(
                f"{folder.path} has set_size = {config.set_size}, and a page shows {MAX_SET_SIZE}"
            )
        self._arena = arena = open_arena(folder, "best", config)
        # A ref game's board repeats its target, which a person would simply see.
        arena.game = replace(arena.game, forced_choice=arena.game.single_objects)
        self._length = channel.length
        self._example = lru_cache(_KEPT_GAMES)(self._play)
        self.rules = Rules(
            config.game,
            many_picks=not arena.game.forced_choice,
            symbols=(channel.vocabulary, channel.length),
            tutoring=True,
        )
        with folder.checkpoint("best").open("rb") as weights:
            self.version = "best-" + hashlib.file_digest(weights, "sha256").hexdigest()[:8]

    def deal(self, rng: np.random.Generator, board: Layout | None = None) -> Layout:
        number = int(rng.integers(self._arena.available(_GAMES)))
        trial = self._example(number).trial
        shared = {name: getattr(trial, name) for name in Layout.model_fields if name != "number"}
        return Layout(**shared, number=number)

    def pictures(self, layout: Layout, role: Role) -> list[str]:
        example = self._example(layout.number)
        images = example.speaker_images if role == "speaker" else example.listener_images
        return [data_url(Image.fromarray(image)) for image in images]

    def load(self, opponent: Opponent) -> None:
        if opponent.version != self.version:
            raise SignalryError(f"the run was trained again, and {opponent.version} is gone")

    def speak(self, opponent: Opponent, layouts: Sequence[Layout]) -> list[Said]:
        self.load(opponent)
        trials = [self._example(layout.number).trial for layout in layouts]
        return [Said(cast(Message, t.message), t.message_log_probability) for t in trials]

    def listen(
        self, opponent: Opponent, layouts: Sequence[Layout], messages: Sequence[Message]
    ) -> list[Picked]:
        self.load(opponent)
        heard = []
        for layout, message in zip(layouts, messages, strict=True):
            assert layout.number is not None
            [played] = self._arena.play(range(layout.number, layout.number + 1))
            symbols = torch.tensor([[*message, *[END] * (self._length - len(message))]])
            picks = self._arena.hear(played.deal.listener.boards, symbols)[0]
            heard.append(Picked(picks.nonzero()[:, 0].tolist(), None))
        return heard

    def _play(self, number: int) -> Example:
        return examples(self._arena, 1, first=number)[0]
