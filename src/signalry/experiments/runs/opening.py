"""Opens the world that a config names, in the form that its encoder takes."""

from pathlib import Path

import torch

from signalry.agents.encoders.build import SMALL_SIDE, image_side, takes_pixels
from signalry.core import SignalryError
from signalry.core.code import own_class
from signalry.experiments.config import Config
from signalry.games.game import Game
from signalry.worlds.birds.files import open_birds
from signalry.worlds.concepts.rules import open_items
from signalry.worlds.folder import open_folder
from signalry.worlds.inputs.features import frozen_features
from signalry.worlds.items import item
from signalry.worlds.items.stock import Scheme, Stock
from signalry.worlds.items.world import ItemWorld, Pixels
from signalry.worlds.shapeworld.world import ShapeWorld
from signalry.worlds.table import read_items
from signalry.worlds.world import World

MAX_PIXELS_PER_PASS = 2**28  # 3 GB before the encoder has begun


def open_world(config: Config, game: Game, device: torch.device) -> World:
    data, encoder = Path(config.data) if config.data else None, config.agents.encoder
    if config.world == "shapeworld":
        if not takes_pixels(encoder) or image_side(encoder, config.backbone) != SMALL_SIDE:
            raise SignalryError(f"{encoder} should have image_size = {SMALL_SIDE} for ShapeWorld")
        return ShapeWorld(config.split_seed, device, data)
    stock, scheme = _open_stock(config, game, data)
    shown: torch.Tensor | Pixels
    if takes_pixels(encoder):
        shown = _pixels(config, stock, device)
    elif stock.vectors is not None:
        shown = torch.from_numpy(stock.vectors)
    else:
        shown = frozen_features(config.backbone, stock.images or (), device)
    return ItemWorld(stock, scheme, shown, device, augment=config.augment)


def _open_stock(config: Config, game: Game, data: Path | None) -> tuple[Stock, Scheme]:
    size, seed = config.set_size, config.split_seed
    if config.world == "birds":
        return open_birds(data, set_size=size, split_seed=seed)
    if data and config.world == "folder":
        return open_folder(data, set_size=size, split_seed=seed)
    if data and config.world == "table":
        items, tests, source = read_items(data), None, str(data)
    else:
        own = own_class("world", config.world, item.World)(data)
        items, tests, source = iter(own.items()), own.concepts(), config.world
    single = game.single_objects
    return open_items(items, tests, source=source, single_objects=single, split_seed=seed)


def _pixels(config: Config, stock: Stock, device: torch.device) -> Pixels:
    if not stock.images:
        raise SignalryError(
            f"agents.encoder = {config.agents.encoder!r} takes pixels, and the items of "
            f"{config.data or config.world} have no images; use 'linear'"
        )
    side = image_side(config.agents.encoder, config.backbone)
    if (count := 2 * config.set_size * config.training.batch) * side**2 > MAX_PIXELS_PER_PASS:
        raise SignalryError(
            f"these settings put {count:,} images of side {side} in a pass, and the limit is "
            f"{MAX_PIXELS_PER_PASS // side**2:,}; lower training.batch and raise training.passes"
        )
    return Pixels(stock.images, side, device, augment=config.augment)
