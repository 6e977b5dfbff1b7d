"""Any number of LoRA adapters for one base network."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from signalry.agents.language.settings import LoraSettings

Weights = dict[str, nn.Parameter]


class AdapterSlot:
    """peft's LoRA layers, added once. An adapter is only its weights, which are swapped in for
    the length of a call, so the network holds no reference that keeps an adapter in memory."""

    def __init__(self, network: Any, settings: LoraSettings) -> None:
        import peft

        self._settings = settings
        first = len(network.model.text_model.layers) - settings.layers if settings.layers else 0
        config = peft.LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha,  # type: ignore[arg-type]  # peft only divides it
            lora_dropout=settings.dropout,
            target_modules=[
                name
                for name, module in network.named_modules()
                if isinstance(module, nn.Linear) and _is_adapted(name, settings, first)
            ],
        )
        with torch.random.fork_rng(devices=[]):
            peft.inject_adapter_in_model(config, network)
        network.requires_grad_(False).eval()

        self._device: torch.device = network.device
        self._matrices: dict[str, Any] = {}
        self._dropouts: list[Any] = []
        for name, layer in network.named_modules():
            if isinstance(layer, peft.tuners.lora.LoraLayer):
                self._matrices[f"{name}.lora_A.weight"] = layer.lora_A["default"]
                self._matrices[f"{name}.lora_B.weight"] = layer.lora_B["default"]
                self._dropouts.append(layer.lora_dropout["default"])

    def fresh(self, seed: int) -> Weights:
        """As peft draws them, which changes no output. Float32, for small updates to count."""
        rng = torch.Generator().manual_seed(seed)
        weights = {}
        for name, matrix in self._matrices.items():
            weight = torch.zeros(matrix.weight.shape)
            if name.endswith("lora_A.weight") and self._settings.gaussian:
                nn.init.normal_(weight, std=1 / self._settings.rank, generator=rng)
            elif name.endswith("lora_A.weight"):
                nn.init.kaiming_uniform_(weight, a=math.sqrt(5), generator=rng)
            weights[name] = nn.Parameter(weight.to(self._device))
        return weights

    @contextmanager
    def using(self, weights: Weights, *, dropout: bool) -> Iterator[None]:
        before = {name: matrix.weight for name, matrix in self._matrices.items()}
        dropout_before = self._dropouts[0].training
        self._insert(weights, dropout)
        try:
            yield
        finally:
            self._insert(before, dropout_before)

    def _insert(self, weights: Mapping[str, nn.Parameter], dropout: bool) -> None:
        for name, matrix in self._matrices.items():
            matrix.weight = weights[name]
        for layer in self._dropouts:
            layer.training = dropout


def _is_adapted(name: str, settings: LoraSettings, first_layer: int) -> bool:
    if name.startswith("model.text_model.layers."):
        late = int(name.split(".")[3]) >= first_layer
        return late and (settings.all_linear or name.endswith((".q_proj", ".k_proj", ".v_proj")))
    return settings.vision and name.startswith(("model.vision_model.", "model.connector."))
