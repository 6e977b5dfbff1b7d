"""Where images are drawn and networks run, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache

import torch

from signalry.core.errors import SignalryError

CPU = torch.device("cpu")


def gpu_count() -> int:
    """Usable NVIDIA cards. PyTorch also counts those whose driver is too old."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def is_usable(device: str) -> bool:
    kind, _, number = device.partition(":")
    if kind == "cuda":
        return int(number or 0) < gpu_count()
    return kind != "mps" or torch.backends.mps.is_available()


@dataclass(frozen=True)
class Machine:
    device: torch.device
    bfloat16: bool
    onednn: bool = False  # whether its work gains from `using_onednn`

    @classmethod
    def choose(cls, device: str, precision: str, *, large: bool) -> "Machine":
        """Resolves "auto". On a CPU, bfloat16 helps only with hardware support and large layers."""
        if device == "auto":
            device = "cuda" if gpu_count() else "cpu"
        if not is_usable(device):
            raise SignalryError(f"device = {device!r}: PyTorch can use no such GPU; use 'cpu'")
        if precision != "auto":
            bfloat16 = precision == "bfloat16"
        elif device == "mps":
            bfloat16 = False
        elif device != "cpu":
            bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            abilities = torch.cpu.get_capabilities()
            bfloat16 = large and any(map(abilities.get, ("avx512_bf16", "amx_bf16")))
        return cls(torch.device(device), bfloat16)

    def manifest_fields(self, threads: int | None) -> dict[str, object]:
        return {
            "device": str(self.device),
            "precision": "bfloat16" if self.bfloat16 else "float32",
            "threads": threads or torch.get_num_threads(),
        }

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)


@contextmanager
def using_onednn(wanted: bool = True) -> Iterator[None]:
    """Has oneDNN multiply float32 matrices, where it is as exact as MKL and twice as fast.

    It compiles a kernel for each shape, so this is for work whose shapes recur.
    """
    with _allowing_bfloat16() if wanted and _onednn_is_better() else nullcontext():
        yield


@cache
def _onednn_is_better() -> bool:
    """MKL has only slow kernels for AMD's processors, and oneDNN uses their AVX-512."""
    abilities = torch.cpu.get_capabilities()
    if not (abilities.get("avx512_bf16") and "AMD" in abilities.get("cpu_name", "")):
        return False
    fine = torch.full((256, 256), 1 + 2**-20)
    with _allowing_bfloat16(), torch.autocast("cpu", enabled=False):
        return (fine @ torch.eye(256)).equal(fine)


@contextmanager
def _allowing_bfloat16() -> Iterator[None]:
    """PyTorch's one switch for oneDNN's products. Without Intel's AMX, they stay in float32."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
