"""A run's weights and training state on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from signalry.agents.emergent.pair import Pair
from signalry.core import Format, SignalryError, reading
from signalry.core.tensors import load_tensors, save_tensors
from signalry.experiments.runs.config import RunConfig

FORMAT = Format("checkpoint", 1)


@dataclass
class Progress:
    """How far a run has come. With the weights and the optimiser, all that resuming needs."""

    step: int = 0
    best_score: float | None = None
    loss_sum: float = 0.0  # both sums are reset at each validation
    accuracy_sum: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    logged: dict[str, float] = field(default_factory=dict)  # by callbacks, for the next row
    stopped: bool = False  # by a callback


def save_checkpoint(
    path: Path,
    config: RunConfig,
    progress: Progress,
    model: Pair,
    optimiser: torch.optim.Optimizer | None = None,
) -> None:
    tensors = {f"model.{name}": value for name, value in model.state_dict().items()}
    if optimiser:
        for name, weight in model.named_parameters():
            state = optimiser.state.get(weight, {})
            tensors |= {f"optimiser.{key}.{name}": value for key, value in state.items()}
    about = FORMAT.stamp | {"config": config.model_dump(), "progress": asdict(progress)}
    about["data"] = model.fingerprints
    save_tensors(path, tensors, about)


def load_checkpoint(
    path: Path, config: RunConfig, model: Pair, optimiser: torch.optim.Optimizer | None = None
) -> Progress:
    with _opened(path, config) as (tensors, about):
        _check_data(about.get("data", {}), model.fingerprints, path, resuming=bool(optimiser))
        model.load_state_dict(_part(tensors, "model."))
        model.eval()  # which also drops the features that the old weights gave
        progress = Progress(**about["progress"])
        if optimiser:
            numbers = {name: number for number, (name, _) in enumerate(model.named_parameters())}
            state: dict[int, dict[str, torch.Tensor]] = {}
            for full_name, tensor in _part(tensors, "optimiser.").items():
                key, _, name = full_name.partition(".")
                state.setdefault(numbers[name], {})[key] = tensor.clone()
            if progress.step and not state:
                raise ValueError("it holds no optimiser state, so it is not a last checkpoint")
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return progress


def read_weights(path: Path, config: RunConfig) -> tuple[dict[str, torch.Tensor], int]:
    """The agents' weights, and the step at which they were saved."""
    with _opened(path, config) as (tensors, about):
        return _part(tensors, "model."), about["progress"]["step"]


@contextmanager
def _opened(
    path: Path, config: RunConfig
) -> Iterator[tuple[dict[str, torch.Tensor], dict[str, Any]]]:
    with reading(path, "a checkpoint", RuntimeError):
        tensors, stored = load_tensors(path, ", or train the run again")
        about = FORMAT.check(stored, path)
        RunConfig.of_stored(about["config"], path).check_same(config, path)
        yield tensors, about


def _part(tensors: dict[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _check_data(saved: dict[str, str], now: dict[str, str], path: Path, *, resuming: bool) -> None:
    """Testing may use other items, but needs the same concepts to keep the seen/unseen split."""
    for part in ("concepts", "items") if resuming else ("concepts",):
        if saved.get(part) != now.get(part):
            raise SignalryError(
                f"{path} was trained on data with other {part}, so the split would differ; put "
                "back the classes or rows that the run began with, or train anew"
            )
