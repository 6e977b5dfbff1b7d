"""Loads an Idefics-family model from a folder or the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from signalry.core import SignalryError, needing
from signalry.core.device import Machine

# By model_type. These image processors use Pillow; the default ones need torchvision.
IMAGE_PROCESSORS = {
    "idefics2": "Idefics2ImageProcessorPil",
    "idefics3": "Idefics3ImageProcessorPil",
    "smolvlm": "SmolVLMImageProcessorPil",
}
EXAMPLE = "HuggingFaceTB/SmolVLM-256M-Instruct"


@dataclass(frozen=True)
class Pretrained:
    kind: str
    network: Any
    tokenizer: Any
    image_processor: Any


def load(name: str, machine: Machine) -> Pretrained:
    """The small files come first, so that a wrong name costs no download of weights."""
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
    return Pretrained(kind, network, tokenizer, image_processor)


@contextmanager
def _fetching(name: str, part: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the libraries' errors have no narrower base in common
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SignalryError(
            f"agent = {name!r}: cannot load its {part} ({cause}); {advice}"
        ) from error
