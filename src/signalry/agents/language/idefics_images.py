"""Turns an item's image into the tokens that an Idefics-family language model reads."""

from collections.abc import Callable
from math import ceil
from typing import Any

from PIL.Image import Image
from torch import Tensor

from signalry.agents.language.idefics_files import Pretrained
from signalry.agents.language.settings import VisionSettings


class ImageEncoder:
    def __init__(
        self, pretrained: Pretrained, image: Callable[[str], Image], settings: VisionSettings
    ) -> None:
        self._pretrained, self._image, self._pooled = pretrained, image, settings.pooled
        self._sizes, tokens = _sizes(pretrained, settings.image_size)
        self.tokens = 1 if settings.pooled else tokens

    def __call__(self, item: str) -> Tensor:
        """The item's tokens, under the active adapter: (tokens, width)."""
        network = self._pretrained.network
        pixels = self._pretrained.image_processor(
            self._image(item), do_image_splitting=False, return_tensors="pt", **self._sizes
        )
        output = network.model.get_image_features(pixels["pixel_values"].to(network.device))
        features: Tensor = output.pooler_output[0]
        features = features.reshape(-1, features.shape[-1])
        return features.mean(0, keepdim=True) if self._pooled else features


def _sizes(pretrained: Pretrained, side: int) -> tuple[dict[str, Any], int]:
    """The image processor's arguments for this side, and the tokens that an image then has."""
    config, processor = pretrained.network.config, pretrained.image_processor
    patch = config.vision_config.patch_size
    if pretrained.kind == "idefics2":  # its resampler gives any image equally many tokens
        smaller = 0 < side < processor.size.longest_edge
        size = dict.fromkeys(("shortest_edge", "longest_edge"), max(side, patch))
        return {"size": size} if smaller else {}, config.perceiver_config.resampler_n_latents
    token_side, own = patch * config.scale_factor, processor.max_image_size["longest_edge"]
    across = ceil(side / token_side)
    if not 0 < across * token_side < own:
        return {}, (own // token_side) ** 2
    size = {"longest_edge": across * token_side}
    return {"size": size, "max_image_size": size}, across**2
