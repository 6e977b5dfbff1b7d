"""ShapeWorld games from Mu & Goodman's files."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor

from signalry.core import SignalryError
from signalry.core.random import integers, stream, uniform
from signalry.worlds.batches import Draw, Size
from signalry.worlds.concepts.scheme import Stage
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.shapeworld.concepts import Mask
from signalry.worlds.shapeworld.files import find, read_games

_STEMS = {"train": ["train"], "validation": ["val", "val_same"], "test": ["test", "test_same"]}


class StoredGames:
    """Training draws games at random; validation and test play each game once."""

    def __init__(self, folder: Path, stage: Stage, allowed: Mask, device: torch.device) -> None:
        if not folder.is_dir():
            raise SignalryError(f"data: {folder} is not a folder; name the one with the files")
        files = [read_games(path) for stem in _STEMS[stage] if (path := find(folder, stem))]
        if not files:
            raise SignalryError(f"{folder} has no {_STEMS[stage][0]}.npz or .hdf5 file")
        self._source = " and ".join(str(file.path) for file in files)
        if len({file.labels.shape[1] for file in files}) > 1:
            raise SignalryError(f"{self._source} must have equally many images in a game")
        concepts = torch.cat([file.concepts for file in files])
        labels = torch.cat([file.labels for file in files])
        rows = torch.from_numpy(allowed)[concepts].nonzero()[:, 0]
        if not len(rows):
            raise SignalryError(
                f"{self._source}: no game is usable. Training leaves out held-out concepts, "
                "and the ref game needs concepts like 'red and circle'"
            )
        # Shuffled, so that any subset of the games is a fair sample of both files.
        rows = rows[torch.randperm(len(rows), generator=stream(rows.device, "stored"))]
        self.limit = None if stage == "train" else len(rows)
        self._fewest = Size(int(labels[rows].sum(1).min()), int((~labels[rows]).sum(1).min()))
        self._stems = [file.path.stem for file in files]
        self._first_rows = [0, *accumulate(len(file.concepts) for file in files)]
        pictures = Pictures.joined([file.pictures for file in files])
        self._canvas = pictures.canvas
        self._rows, self._concepts, self._labels, self._patches, self._corners = (
            tensor.to(device)
            for tensor in (rows, concepts, labels, pictures.patches, pictures.corners)
        )

    def draw(
        self, games: range, sizes: Sequence[Size], rng: torch.Generator
    ) -> tuple[Tensor, list[Draw]]:
        targets, distractors = (list(counts) for counts in zip(*sizes, strict=True))
        if sum(targets) > self._fewest.targets or sum(distractors) > self._fewest.distractors:
            raise SignalryError(
                f"this game needs {sum(targets)} targets and {sum(distractors)} distractors, but "
                f"{self._source} has games with {self._fewest.targets} and "
                f"{self._fewest.distractors}; lower set_size"
            )
        if self.limit is None:
            rows = self._rows[integers(rng, 0, len(self._rows), len(games))]
        else:
            rows = self._rows[games.start : games.stop]
        labels = self._labels[rows]
        # Shuffled, with targets at the front and distractors at the back.
        order = (uniform(rng, *labels.shape) - 2 * labels).argsort(1)
        items = rows[:, None] * labels.shape[1] + order
        fronts = items[:, : sum(targets)].split(targets, 1)
        backs = items[:, items.shape[1] - sum(distractors) :].split(distractors, 1)
        return self._concepts[rows], list(map(self._examples, fronts, backs))

    def item_name(self, item: int) -> str:
        row, image = divmod(item, self._labels.shape[1])
        file = bisect_right(self._first_rows, row) - 1
        return f"{self._stems[file]}/{row - self._first_rows[file]}/{image}"

    def _examples(self, targets: Tensor, distractors: Tensor) -> Draw:
        items = torch.cat([targets, distractors], 1).flatten()
        pictures = Pictures(self._patches[items] / 255, self._corners[items], self._canvas)
        index = torch.arange(len(items), device=items.device).view(len(targets), -1)
        return Draw(pictures, items, index[:, : targets.shape[1]], index[:, targets.shape[1] :])
