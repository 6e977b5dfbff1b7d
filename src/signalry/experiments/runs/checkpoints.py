"""A run's weights and training state on disk. Checking a checkpoint needs no torch."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signalry.core import Format, SignalryError, reading
from signalry.core.tensors import check_tensors, load_tensors, save_tensors
from signalry.experiments.runs.config import RunConfig

if TYPE_CHECKING:
    from torch import Tensor

    from signalry.agents.emergent.pair import Pair
    from signalry.learning.optimiser import Optimiser

FORMAT = Format("checkpoint", 1)
_FIX = ", or train the run again"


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
    model: "Pair",
    optimiser: "Optimiser | None" = None,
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
    path: Path, config: RunConfig, model: "Pair", optimiser: "Optimiser | None" = None
) -> Progress:
    with reading(path, "a checkpoint", RuntimeError):
        tensors, stored = load_tensors(path, _FIX)
        about = _checked(stored, path, config)
        # Testing may use other items, but needs the same concepts to keep the seen/unseen split.
        for part in ("concepts", "items") if optimiser else ("concepts",):
            if about.get("data", {}).get(part) != model.fingerprints.get(part):
                raise SignalryError(
                    f"{path} was trained on data with other {part}, so the split would differ; "
                    "put back the classes or rows that the run began with, or train anew"
                )
        model.load_state_dict(_part(tensors, "model."))
        model.eval()  # which also drops the features that the old weights gave
        progress = Progress(**about["progress"])
        if optimiser:
            weights, saved = dict(model.named_parameters()), _part(tensors, "optimiser.")
            if progress.step and not saved:
                raise ValueError("it holds no optimiser state, so it is not a last checkpoint")
            optimiser.state.clear()
            for full_name, tensor in saved.items():
                key, _, name = full_name.partition(".")
                weight = weights[name]
                optimiser.state.setdefault(weight, {})[key] = tensor.to(weight.device, copy=True)
        return progress


def read_weights(path: Path, config: RunConfig) -> tuple[dict[str, "Tensor"], int]:
    """The agents' weights, and the step at which they were saved."""
    with reading(path, "a checkpoint"):
        tensors, stored = load_tensors(path, _FIX)
        return _part(tensors, "model."), _checked(stored, path, config)["progress"]["step"]


def check_checkpoint(path: Path, config: RunConfig) -> None:
    """Refuses one that is damaged, or that was saved with other settings."""
    with reading(path, "a checkpoint"):
        _checked(check_tensors(path, _FIX), path, config)


def _checked(stored: dict[str, Any], path: Path, config: RunConfig) -> dict[str, Any]:
    about = FORMAT.check(stored, path)
    RunConfig.of_stored(about["config"], path).check_same(config, path)
    return about


def _part(tensors: dict[str, "Tensor"], prefix: str) -> dict[str, "Tensor"]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
