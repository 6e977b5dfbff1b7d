"""A pretrained image model, named by its hub id or by its folder."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from signalry.core import SignalryError, reading
from signalry.worlds.inputs.pretrained import loading

_USUAL_SIDE = 224


class Backbone(nn.Module):
    """From (images, 3, side, side) pixels between 0 and 1, one vector for each image."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        _check_present(name)
        # Neither a pickle nor a model's own code is ever run.
        with (
            loading(name, SafetensorError, ImportError) as transformers,
            torch.random.fork_rng(devices=[]),
        ):
            model, report = transformers.AutoModel.from_pretrained(
                name,
                use_safetensors=True,
                trust_remote_code=False,
                dtype=torch.float32,
                output_loading_info=True,
            )
            self.model = getattr(model, "vision_model", model)
            if self.model.main_input_name != "pixel_values":
                raise SignalryError(
                    f"backbone = {name!r} is not an image model; name one like "
                    "facebook/dinov2-small"
                )
            inputs = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        untrained = [key for key in report["missing_keys"] if "num_batches_tracked" not in key]
        if lacking := [key for key in untrained if "pooler" not in key]:
            raise SignalryError(f"backbone = {name!r} has no weights for {min(lacking)}")
        # Classifiers are saved without the pooling layer, which would then be random.
        self._pooled = not untrained
        self.side = _side(inputs.get("crop_size") or inputs.get("size"))
        for buffer, key, plain in (("mean", "image_mean", 0.0), ("deviation", "image_std", 1.0)):
            values = inputs.get(key, plain) if inputs.get("do_normalize", True) else plain
            self.register_buffer(buffer, torch.tensor(values).view(-1, 1, 1), persistent=False)
        with torch.no_grad(), loading(name, TypeError, AttributeError):
            self.features: int = self.eval()(torch.zeros(1, 3, self.side, self.side)).shape[1]

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=(pixels - self.mean) / self.deviation)
        pooled = getattr(output, "pooler_output", None) if self._pooled else None
        vectors: Tensor = output.last_hidden_state[:, 0] if pooled is None else pooled
        return vectors.flatten(1)


def identity(name: str) -> str:
    """What a model's outputs depend on: its hub name, or the content of its folder."""
    _check_present(name)
    if not (folder := Path(name)).is_absolute():
        return name
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]):
        with reading(path, "a model's file"), path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _check_present(name: str) -> None:
    if Path(name).is_absolute() and not (Path(name) / "config.json").is_file():
        raise SignalryError(
            f"backbone: {name} has no config.json; name a model's folder, or its hub name"
        )


def _side(size: Any) -> int:
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return int(size or _USUAL_SIDE)
