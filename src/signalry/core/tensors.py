"""Tensors on disk, as safetensors with a checksum: nothing is unpickled, and damage is noticed."""

import json
import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, deserialize

from signalry.core.errors import SignalryError
from signalry.core.files import write

if TYPE_CHECKING:  # checking a file needs no torch
    from torch import Tensor

# All goes under one key, because safetensors writes several in a random order.
_ABOUT, _CHECKSUM = "signalry", "sha256"
# From safetensors' names of types to torch's.
_TYPES = {"BOOL": "bool", "BF": "bfloat", "F": "float", "I": "int", "U": "uint"}


class DamagedError(SignalryError):
    """The file no longer holds what was saved."""


def save_tensors(path: Path, tensors: Mapping[str, "Tensor"], about: dict[str, Any]) -> None:
    from safetensors.torch import save
    from torch import uint8

    # Copies, since safetensors refuses a tensor that has two names.
    own = {name: one.detach().to("cpu", copy=True).contiguous() for name, one in tensors.items()}
    parts = (
        ([name, str(one.dtype), one.shape], one.flatten().view(uint8).numpy().data)
        for name, one in sorted(own.items())
    )
    write(path, save(own, {_ABOUT: json.dumps(about | {_CHECKSUM: _checksum(parts, about)})}))


def load_tensors(path: Path, fix: str = "") -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """The tensors, and what was saved about them. `fix` is further advice if they are damaged."""
    from safetensors.torch import load

    content = path.read_bytes()
    about, has_checksum = _checked(content, path, fix)
    tensors = load(content)
    # The first release stored no checksum.
    if not (has_checksum or all(tensor.isfinite().all() for tensor in tensors.values())):
        raise _damaged(path, "it holds NaN or infinite numbers", fix)
    return tensors, about


def check_tensors(path: Path, fix: str = "") -> dict[str, Any]:
    """What was saved about the tensors. It loads them only if they have no checksum."""
    about, has_checksum = _checked(path.read_bytes(), path, fix)
    return about if has_checksum else load_tensors(path, fix)[1]


def _checked(content: bytes, path: Path, fix: str) -> tuple[dict[str, Any], bool]:
    """What was saved about the tensors, and whether there was a checksum."""
    try:
        stored = sorted(deserialize(content))  # type: ignore[no-untyped-call]
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        about = dict(json.loads(header.get("__metadata__", {}).get(_ABOUT, "{}")))
    except (SafetensorError, ValueError, TypeError, AttributeError):
        raise _damaged(path, "it is cut short, or its header is unreadable", fix) from None
    parts = []
    for name, one in stored:
        dtype = re.sub("|".join(_TYPES), lambda kind: _TYPES[kind[0]], one["dtype"])
        parts.append(([name, f"torch.{dtype}", one["shape"]], one["data"]))
    if (saved := about.pop(_CHECKSUM, None)) not in (None, _checksum(parts, about)):
        raise _damaged(path, "its checksum does not match", fix)
    return about, saved is not None


def _damaged(path: Path, sign: str, fix: str) -> DamagedError:
    return DamagedError(f"{path} is damaged: {sign}. Restore it from a copy{fix}")


def _checksum(parts: Iterable[tuple[list[Any], memoryview]], about: dict[str, Any]) -> str:
    """Each part is a tensor's name, type and shape, and its bytes."""
    digest = sha256(json.dumps(about).encode())
    for description, data in parts:
        digest.update(json.dumps(description).encode())
        digest.update(data)
    return digest.hexdigest()
