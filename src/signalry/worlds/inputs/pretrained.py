"""Frozen pretrained encoders of images and text, with their outputs cached on disk."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize

from signalry.core import SignalryError, needing
from signalry.core.cache import cache_folder
from signalry.core.device import Machine
from signalry.core.tensors import DamagedError, load_tensors, save_tensors

_CACHE_VERSION = 1  # raise it when drawing or encoding changes
_CPU = Machine.choose("cpu", "auto", large=True)
MAX_TEXT_TOKENS = 64


def cached(compute: Callable[[], Tensor], *key: object) -> Tensor:
    """Caches `compute()` on disk under `key`, all its inputs. A damaged entry is recomputed."""
    digest = hashlib.sha256(json.dumps([_CACHE_VERSION, *key]).encode()).hexdigest()
    path = cache_folder() / "features" / f"{digest[:32]}.safetensors"
    with suppress(OSError, DamagedError, KeyError):
        return load_tensors(path)[0]["features"]
    features = compute().contiguous()
    save_tensors(path, {"features": features}, {})
    return features


@contextmanager
def loading(name: str, *also: type[Exception]) -> Iterator[Any]:
    """Yields the `transformers` module, and turns a failure to load into a readable error."""
    faults: tuple[type[Exception], ...] = (OSError, ValueError, RuntimeError, *also)
    with needing("pretrained", name):
        import transformers
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(logging.ERROR)  # half of SigLIP is left unused on purpose
    try:
        yield transformers
    except faults as error:
        cause = str(error).strip().partition("\n")[0]
        remote = isinstance(error, OSError) and not Path(name).is_absolute()
        hint = " (the first use needs a connection to huggingface.co)" * remote
        raise SignalryError(f"cannot load the model {name}: {cause}{hint}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def siglip_features(name: str, images: Sequence[Image]) -> Tensor:
    """One vector for each RGB image, which must have the model's size already."""
    with loading(name) as transformers:
        model = transformers.SiglipVisionModel.from_pretrained(name, use_safetensors=True)
    pixels = torch.from_numpy(np.stack([np.asarray(image) for image in images]))
    model.use_head = False  # its attention is slow in bfloat16, so it runs separately
    features = []
    with torch.no_grad():
        for batch in pixels.split(8):
            with _CPU.autocast():
                patches = model(pixel_values=batch.permute(0, 3, 1, 2) / 127.5 - 1)
            features.append(model.head(patches.last_hidden_state.float()))
    return torch.cat(features)


class TextEncoder:
    """Unit vectors from a sentence-transformers model, which loads only for uncached text."""

    def __init__(self, name: str, common: Sequence[str]) -> None:
        self._name = name
        common = sorted(set(common))
        vectors = cached(lambda: self._encode(common), name, common)
        self._common = dict(zip(common, vectors, strict=True))

    def __call__(self, texts: Sequence[str]) -> Tensor:
        # Other texts are not cached: rounding depends on the batch, and a resumed study
        # must get the vectors that an uninterrupted one would.
        others = sorted(set(texts) - self._common.keys())
        found = dict(zip(others, self._encode(others), strict=True)) if others else {}
        return torch.stack([found[t] if t in found else self._common[t] for t in texts])

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        with loading(self._name) as transformers, torch.random.fork_rng(devices=[]):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._name)
            model = transformers.AutoModel.from_pretrained(self._name, use_safetensors=True)
        for layer in model.modules():
            if _CPU.bfloat16 and isinstance(layer, torch.nn.Linear):
                layer.bfloat16()  # as autocast would in every call, at most of a short text's cost
        return tokenizer, model

    def _encode(self, texts: Sequence[str]) -> Tensor:
        tokenizer, model = self._model
        order = torch.tensor([len(text) for text in texts]).argsort(stable=True)
        vectors = []
        for batch in order.split(128):
            tokens = tokenizer(
                [texts[i].encode(errors="replace").decode() for i in batch],
                padding=True,
                truncation=True,
                max_length=MAX_TEXT_TOKENS,
                return_tensors="pt",
            )
            with torch.no_grad(), _CPU.autocast():
                states = model(**tokens).last_hidden_state.float()
            vectors.append(normalize((states * tokens["attention_mask"][..., None]).sum(1)))
        return torch.cat(vectors)[order.argsort()]
