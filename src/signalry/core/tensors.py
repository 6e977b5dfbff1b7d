"""Tensors on disk, as safetensors with a checksum: nothing is unpickled, and damage is noticed."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from signalry.core.errors import SignalryError
from signalry.core.files import write

# All goes under one key, because safetensors writes several in a random order.
_ABOUT, _CHECKSUM = "signalry", "sha256"


class DamagedError(SignalryError):
    """The file no longer holds what was saved."""


def save_tensors(path: Path, tensors: Mapping[str, Tensor], about: dict[str, Any]) -> None:
    # Copies, since safetensors refuses a tensor that has two names.
    own = {name: one.detach().to("cpu", copy=True).contiguous() for name, one in tensors.items()}
    write(path, save(own, {_ABOUT: json.dumps(about | {_CHECKSUM: _checksum(own, about)})}))


def load_tensors(path: Path, mend: str = "") -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, and what was saved about them. `mend` says what to do if they are damaged."""

    def damaged(sign: str) -> DamagedError:
        return DamagedError(f"{path} is damaged: {sign}. Restore it from a copy{mend}")

    content = path.read_bytes()
    try:
        tensors = load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        about = dict(json.loads(header.get("__metadata__", {}).get(_ABOUT, "{}")))
    except (SafetensorError, ValueError):
        raise damaged("it is cut short, or its header is unreadable") from None
    if _CHECKSUM not in about:  # the first release stored none
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise damaged("it holds NaN or infinite numbers")
    elif about.pop(_CHECKSUM) != _checksum(tensors, about):
        raise damaged("its checksum does not match")
    return tensors, about


def _checksum(tensors: Mapping[str, Tensor], about: dict[str, Any]) -> str:
    digest = sha256(json.dumps(about).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), tensor.shape]).encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
