"""ShapeWorld under one split, drawn on demand or read from files."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from signalry.worlds.shapeworld.concepts import (
    FORMULAS,
    edit_distances,
    hausdorff_distances,
    held_out,
)
from signalry.worlds.shapeworld.drawn import DrawnGames
from signalry.worlds.shapeworld.stored import StoredGames
from signalry.worlds.world import Concept, Stage, Supply


class ShapeWorld:
    shape = (3, 64, 64)

    def __init__(self, split_seed: int, device: torch.device, data: Path | None = None) -> None:
        unseen = held_out(split_seed)
        self.concepts = [
            Concept(f.name, f.type, f.name not in unseen, *f.structure) for f in FORMULAS
        ]
        self.fingerprints: dict[str, str] = {}
        self._device = device
        self._data = data

    def distances(self) -> dict[str, NDArray[np.float64]]:
        return {"edit": edit_distances(), "hausdorff": hausdorff_distances()}

    def supply(
        self, stage: Stage, *, single_objects: bool, pool: int = 0, hide_held_out: bool = False
    ) -> Supply:
        playable = np.array([f.names_one_kind or not single_objects for f in FORMULAS])
        seen = playable & np.array([concept.seen for concept in self.concepts])
        if self._data is None:
            hide = hide_held_out and single_objects
            return DrawnGames(stage, seen, playable & ~seen, self._device, pool=pool, hide=hide)
        return StoredGames(self._data, stage, seen if stage == "train" else playable, self._device)
