"""The pretrained Idefics-family network: loading it, encoding images, and its LoRA adapters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil, sqrt
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from signalry.agents.language.settings import LoraSettings, VisionSettings
from signalry.core import SignalryError, needing
from signalry.core.device import Machine

# By model_type. These image processors use Pillow; the default ones need torchvision.
IMAGE_PROCESSORS = {
    "idefics2": "Idefics2ImageProcessorPil",
    "idefics3": "Idefics3ImageProcessorPil",
    "smolvlm": "SmolVLMImageProcessorPil",
}
EXAMPLE = "HuggingFaceTB/SmolVLM-256M-Instruct"
Weights = dict[str, nn.Parameter]


def load(name: str, machine: Machine) -> tuple[Any, Any, Any]:
    """The network, its tokenizer and its image processor. A wrong name downloads no weights."""
    with needing("pretrained", "A vision-language agent"):
        import peft  # noqa: F401  # if it is missing, fail before the download
        import transformers
        from transformers.utils.peft_utils import find_adapter_config_file

    path = Path(name).expanduser()
    if path.is_dir():
        source, advice = str(path), "name the folder that save_pretrained wrote"
    elif path.exists() or path.is_absolute() or name.startswith("."):
        raise SignalryError(f"agent = {name!r}: no such folder; name a model's folder or hub id")
    else:
        source, advice = name, "no folder has this name, so check the hub id and the network"

    with _fetching(name, "config.json", advice):
        kind = transformers.PreTrainedConfig.get_config_dict(source)[0].get("model_type")
        adapter = find_adapter_config_file(source)
    if adapter:  # transformers would add it to the model, even from a pickle
        raise SignalryError(
            f"agent = {name!r}: holds an adapter (adapter_config.json); "
            "merge it into its base model and save that in a new folder"
        )
    if kind is None:
        raise SignalryError(f"agent = {name!r}: found no config.json with a model_type; {advice}")
    if not isinstance(kind, str) or kind not in IMAGE_PROCESSORS:
        raise SignalryError(
            f"agent = {name!r}: model_type is {kind!r}, not one of "
            f"{', '.join(IMAGE_PROCESSORS)}; use a model such as {EXAMPLE}"
        )

    if path.is_dir():
        advice = "save the model, as safetensors, and its processor into this folder"
    else:
        advice = "check the network, and that the model has safetensors weights and a processor"
    with _fetching(name, "tokenizer", advice):
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    with _fetching(name, "image processor", advice):
        image_processor = getattr(transformers, IMAGE_PROCESSORS[kind]).from_pretrained(source)
    with _fetching(name, "weights", advice):
        loaded: Any = transformers.AutoModelForImageTextToText.from_pretrained(
            source,
            dtype=torch.bfloat16 if machine.bfloat16 else torch.float32,
            device_map=machine.device,
            attn_implementation="sdpa",  # takes the boolean masks of `PromptTree`
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    network, report = loaded
    if missing := report["missing_keys"]:  # transformers has filled these with random numbers
        raise SignalryError(f"agent = {name!r}: its weights lack {min(missing)}; {advice}")
    return network, tokenizer, image_processor


@contextmanager
def _fetching(name: str, part: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the libraries' errors have no narrower base in common
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SignalryError(
            f"agent = {name!r}: cannot load its {part} ({cause}); {advice}"
        ) from error


class ImageEncoder:
    def __init__(
        self, network: Any, processor: Any, image: Callable[[str], Image], settings: VisionSettings
    ) -> None:
        self._network, self._processor, self._image = network, processor, image
        config, side = network.config, settings.image_size
        patch = config.vision_config.patch_size
        self._sizes: dict[str, Any] = {}  # the processor's arguments, unless its own size stays
        if config.model_type == "idefics2":  # its resampler gives any image equally many tokens
            tokens = config.perceiver_config.resampler_n_latents
            if 0 < side < processor.size.longest_edge:
                edges = dict.fromkeys(("shortest_edge", "longest_edge"), max(side, patch))
                self._sizes = {"size": edges}
        else:
            token_side, own = patch * config.scale_factor, processor.max_image_size["longest_edge"]
            side = min(ceil(side / token_side) * token_side or own, own)
            tokens = (side // token_side) ** 2
            if side < own:
                self._sizes = {key: {"longest_edge": side} for key in ("size", "max_image_size")}
        self._pooled, self.tokens = settings.pooled, 1 if settings.pooled else tokens

    def __call__(self, item: str) -> Tensor:
        """The item's tokens, under the active adapter: (tokens, width)."""
        pixels = self._processor(
            self._image(item), do_image_splitting=False, return_tensors="pt", **self._sizes
        )["pixel_values"]
        output = self._network.model.get_image_features(pixels.to(self._network.device))
        features: Tensor = output.pooler_output[0].flatten(0, -2)
        return features.mean(0, keepdim=True) if self._pooled else features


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
                nn.init.kaiming_uniform_(weight, a=sqrt(5), generator=rng)
            weights[name] = nn.Parameter(weight.to(self._device))
        return weights

    @contextmanager
    def using(self, weights: Weights, *, dropout: bool) -> Iterator[None]:
        before = {name: matrix.weight for name, matrix in self._matrices.items()}
        for layer in self._dropouts:
            layer.training = dropout
        self._insert(weights)
        try:
            yield
        finally:
            self._insert(before)

    def _insert(self, weights: Weights) -> None:
        for name, matrix in self._matrices.items():
            matrix.weight = weights[name]


def _is_adapted(name: str, settings: LoraSettings, first_layer: int) -> bool:
    if name.startswith("model.text_model.layers."):
        late = int(name.split(".")[3]) >= first_layer
        return late and (settings.all_linear or name.endswith((".q_proj", ".k_proj", ".v_proj")))
    return settings.vision and name.startswith(("model.vision_model.", "model.connector."))
