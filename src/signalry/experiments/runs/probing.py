"""Puts questions to a finished run's language: ACRe, the lexicon, and example games."""

import os
import re
from collections import Counter
from collections.abc import Sequence

import torch

from signalry.agents.emergent.settings import ChannelSettings
from signalry.analysis.acre import STEPS, acre
from signalry.analysis.examples import Example, examples
from signalry.analysis.lexicon import Feature, lexicon
from signalry.analysis.meaning import concept_features, pick_rates
from signalry.core import SignalryError, progress_bar
from signalry.core.device import using_threads
from signalry.experiments.config import Config, resolve
from signalry.experiments.folder import RunFolder
from signalry.experiments.runs.testing import open_arena
from signalry.records.acre import Acre, write_acre
from signalry.records.corpus import Corpus
from signalry.records.lexicon import Interpretation, Lexicon
from signalry.worlds.shapeworld.world import ShapeWorld

MAX_ACRE_STEPS = 1_000_000
MAX_FEATURES = 100  # in a lexicon


def run_acre(folder: RunFolder, config: Config, *, steps: int | None) -> Acre:
    steps = STEPS if steps is None else steps
    if not 1 <= steps <= MAX_ACRE_STEPS:
        raise SignalryError(f"steps = {steps}: it should be from 1 to {MAX_ACRE_STEPS:,}")
    corpus = _corpus(folder)
    with using_threads(config.threads):
        arena = open_arena(folder, "best", config)
        if arena.game.single_objects or all(len(one.parts) < 2 for one in arena.world.concepts):
            raise SignalryError(
                f"the run at {folder.path} never speaks of a concept's parts alone; ACRe needs "
                "logical concepts, as ShapeWorld and tables have, and game = 'setref' or 'concept'"
            )
        with progress_bar("acre", 100) as bar:
            result = acre(
                arena,
                corpus,
                games=config.evaluation.test_games,
                steps=steps,
                seed=config.seed,
                advance=lambda share: bar.reach(round(100 * share)),
            )
    if os.access(folder.path, os.W_OK):  # somebody else's run can be measured too
        write_acre(folder.path, result)
    return result


def run_lexicon(folder: RunFolder) -> Lexicon:
    corpus = _corpus(folder)
    features = {name: [Feature(*one) for one in own] for name, own in corpus.features.items()}
    if folder.config().world == "shapeworld":
        features = concept_features(ShapeWorld(0, torch.device("cpu")).concepts)
    # A bird can have none of the attributes.
    features |= {name: [] for name in set(corpus.concepts) - features.keys()}
    found = lexicon(corpus.messages, corpus.concepts, features, most=MAX_FEATURES)
    # Like with like: colours, their negations, shapes, their negations, then operators.
    kinds = sorted({entry.kind for entry in found.entries}, key=lambda k: (k == "operator", k))
    found.entries.sort(key=lambda entry: (kinds.index(entry.kind), " " in entry.feature))
    return found


def run_interpretation(
    folder: RunFolder, config: Config, typed: str | Sequence[int]
) -> Interpretation:
    corpus = _corpus(folder)
    message = _parse(typed, config.channel)
    with using_threads(config.threads):
        picks, images = pick_rates(open_arena(folder, "best", config), message)
    rows = zip(corpus.concepts, corpus.messages, strict=True)
    said_for = Counter(concept for concept, said in rows if said == message)
    return Interpretation(
        message=list(message), picks=picks, images=images, said_for=dict(said_for.most_common())
    )


def run_examples(folder: RunFolder, count: int) -> list[Example]:
    return examples(open_arena(folder, "best", _on_cpu(folder)), count)


def _on_cpu(folder: RunFolder) -> Config:
    return resolve(None, {"device": "cpu", "precision": "float32"}, folder.config())


def _corpus(folder: RunFolder) -> Corpus:
    channel = folder.config().channel
    if not channel.discrete:
        raise SignalryError(
            f"the run at {folder.path} has channel.kind = {channel.kind!r}, which sends no "
            "symbols; name a run with 'gumbel' or 'reinforce'"
        )
    folder.results()  # refuses a run that has not finished
    return folder.corpus()


def _parse(typed: str | Sequence[int], channel: ChannelSettings) -> tuple[int, ...]:
    """Reads `2 9 4`, `2-9-4` or `[2, 9, 4]`; end marks may follow."""
    if isinstance(typed, str):
        words = [word for word in re.split(r"[\s,;]+|(?<=\d)-", typed.strip("[]() \t\n")) if word]
    else:
        words = list(map(str, typed))
    while words and words[-1] == "0":
        words.pop()
    for word in words:
        if not (re.fullmatch("[0-9]{1,9}", word) and 1 <= int(word) <= channel.vocabulary):
            raise SignalryError(
                f"the message holds {word!r:.40}, but this run's symbols are the numbers 1 to "
                f'{channel.vocabulary}; write them like "1 {channel.vocabulary}"'
            )
    if len(words) > channel.length:
        raise SignalryError(
            f"the message has {len(words)} symbols; this run's have at most {channel.length}"
        )
    return tuple(map(int, words))
