"""Builds the world, simulated partners and model family that a study's config describes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from signalry.agents.language.compact import Vectors
from signalry.agents.language.compact_family import (
    CompactFamily,
    condensed_vectors,
    spelling_vectors,
)
from signalry.agents.language.model import Family
from signalry.agents.language.roles import Player
from signalry.agents.partners.logical import LogicalListener, LogicalSpeaker
from signalry.agents.partners.recalling import Memories, RecallingListener, RecallingSpeaker, divide
from signalry.agents.partners.scripted import ScriptedListener, ScriptedSpeaker
from signalry.core.device import Machine
from signalry.experiments.studies.config import StudyConfig
from signalry.games.setups import Setup, deal_concepts, deal_targets
from signalry.metrics.wording import vocabulary
from signalry.records.trial import SIMULATED_PLAYER
from signalry.worlds.catalogue import Catalogue
from signalry.worlds.inputs.pretrained import TextEncoder
from signalry.worlds.shapeworld.catalogue import ConceptGallery, Gallery
from signalry.worlds.tangrams.catalogue import Tangrams
from signalry.worlds.tangrams.download import cached_kilogram
from signalry.worlds.tangrams.kilogram import KiloGram

# Two unrelated models, so that the partners share no weights with the learner.
PARTNER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORD_MODEL = "sentence-transformers/all-mpnet-base-v2"
PARTNER, RESERVED = SIMULATED_PLAYER, f"{SIMULATED_PLAYER}, reserved descriptions"


class Deal(Protocol):
    def __call__(
        self, count: int, rng: np.random.Generator, *, held_out: bool = False
    ) -> list[Setup]: ...


@dataclass(frozen=True)
class Cast:
    machine: Machine
    catalogue: Catalogue
    deal: Deal
    family: Family
    # Made on demand, since people need none. The second says only what is kept out of play.
    partners: Callable[[], tuple[Player, Player]]


def cast_for(config: StudyConfig) -> Cast:
    compact = config.agent == "compact"
    if compact:
        machine = Machine.choose("cpu", "float32", large=False)
    else:
        machine = Machine.choose(config.device, config.precision, large=True)
    if config.many_picks:
        return _concept_cast(config, machine)
    catalogue: Catalogue
    vectors: Vectors = spelling_vectors
    if config.world == "shapeworld":
        catalogue = Gallery(config.split_seed)
        partners = partial(_scripted_partners, catalogue)
    else:
        kilogram = KiloGram(Path(config.data) if config.data else cached_kilogram())
        given = {
            name: [(description.whole, description.parts) for description in descriptions]
            for name, descriptions in kilogram.descriptions.items()
        }
        memories = divide(given)
        catalogue = Tangrams(kilogram, config.split_seed)
        partners = partial(_recalling_partners, memories)
        if compact:
            # These words only fill a cache and set axes. A model says only what it has learned.
            usual = sorted(vocabulary(memories.texts()))
            vectors = condensed_vectors(TextEncoder(WORD_MODEL, usual), usual)
    deal = partial(deal_targets, catalogue)
    if compact:
        compacts = CompactFamily(catalogue, vectors, config.compact)
        return Cast(machine, catalogue, deal, compacts, partners)
    from signalry.agents.language.idefics import IdeficsFamily

    family = IdeficsFamily(config.agent, catalogue.image, config.lora, machine)
    return Cast(machine, catalogue, deal, family, partners)


def _concept_cast(config: StudyConfig, machine: Machine) -> Cast:
    gallery = ConceptGallery(config.split_seed)
    deal = partial(deal_concepts, gallery, config.game, config.set_size)
    family = CompactFamily(gallery, spelling_vectors, config.compact, many_picks=True)
    listener = LogicalListener(gallery.meaning)
    partners = (
        Player(PARTNER, LogicalSpeaker(gallery.likeliest_concept), listener),
        Player(RESERVED, LogicalSpeaker(gallery.likeliest_concept, reserved=True), listener),
    )
    return Cast(machine, gallery, deal, family, lambda: partners)


def _recalling_partners(memories: Memories) -> tuple[Player, Player]:
    encode = TextEncoder(PARTNER_MODEL, memories.texts())
    listener = RecallingListener(memories.listener, encode)
    return (
        Player(PARTNER, RecallingSpeaker(memories.speaker, encode), listener),
        Player(RESERVED, RecallingSpeaker(memories.reserved, encode), listener),
    )


def _scripted_partners(catalogue: Catalogue) -> tuple[Player, Player]:
    listener = ScriptedListener(catalogue.meaning)
    return (
        Player(PARTNER, ScriptedSpeaker(catalogue.meaning), listener),
        Player(RESERVED, ScriptedSpeaker(catalogue.meaning, reserved=True), listener),
    )
