"""KiloGram's pictures alone, for people."""

from pathlib import Path

from signalry.worlds.tangrams.download import cached_kilogram
from signalry.worlds.tangrams.kilogram import KiloGram


class TangramStimuli(KiloGram):
    source = "the tangrams world"
    picture = KiloGram.image


def open_stimuli(data: Path | None) -> TangramStimuli:
    return TangramStimuli(data or cached_kilogram())
