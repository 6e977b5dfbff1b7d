"""Starts a run from the weights of another."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from signalry.agents.emergent.pair import Pair
from signalry.core import SignalryError, flatten, warn
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.checkpoints import read_weights
from signalry.experiments.runs.config import DECIDING_THE_DATA, RunConfig

_OF_TRAINING = ("judge.", "channel.running")


def inherit(pair: Pair, config: RunConfig, earlier: RunFolder) -> int:
    """Loads its best agents, or only the frozen ones. Returns the steps that lie behind them."""
    earlier.results()  # refuses a run that has not finished
    old = earlier.config()
    weights, step = read_weights(earlier.checkpoint("best"), old)
    # As `Pair` names them: the first of each role, then the other teachers and the other students.
    counts = (2, 2) if old.coupling.swaps_roles else (old.agents.teachers, old.agents.students)
    others = [f"others.{number}." for number in range(sum(counts) - 2)]
    roles: dict[str, tuple[Sequence[nn.Module], list[str]]] = {
        "teacher": (pair.teachers, ["teacher.", *others[: counts[0] - 1]]),
        "student": (pair.students, ["student.", *others[counts[0] - 1 :]]),
    }
    for role in [config.freeze] if config.freeze else list(roles):
        agents, prefixes = roles[role]
        if len(agents) > len(prefixes):
            raise SignalryError(
                f"this run has {len(agents)} {role}s, and init = {earlier.path} has {len(prefixes)}"
            )
        for agent, prefix in zip(agents, prefixes, strict=False):
            new = agent.state_dict()
            own = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
            # What only training uses may come or go with the game and the channel's baseline.
            own = {k: v for k, v in own.items() if k in new or not k.startswith(_OF_TRAINING)}
            own |= {k: v for k, v in new.items() if k not in own and k.startswith(_OF_TRAINING)}
            try:
                agent.load_state_dict(own)
            except RuntimeError:
                raise SignalryError(_misfit(role, config, old, earlier.path)) from None
    _warn_of_changes(config, old, earlier.path)
    return earlier_steps(earlier) + step


def _warn_of_changes(config: RunConfig, old: RunConfig, path: Path) -> None:
    differences = config.differences(old)
    rereading = ["agents.heads", "channel.length", "channel.fixed_length"]
    # A length cost changes how the end mark's logit is read.
    if 0 in differences.get("channel.length_cost", ()):
        rereading.append("channel.length_cost")
    if changed := [key for key in rereading if key in differences]:
        warn(f"{path} was trained with another {changed[0]}, so its language may not be kept")
    if changed := [key for key in DECIDING_THE_DATA if key in differences]:
        warn(
            f"{path} was trained with another {changed[0]}. Its split is kept as far as the names "
            "agree, but its agents may have met this run's unseen items under other names"
        )


def earlier_steps(folder: RunFolder) -> int:
    """Those of the runs that it was started from."""
    return int(folder.manifest().get("earlier_steps", 0))


def _misfit(role: str, config: RunConfig, old: RunConfig, path: Path) -> str:
    sizing = ("world", "data", "attributes", "values", "game", "backbone", "agents", "channel")
    changed = [
        f"{key} = {value!r:.60}"
        for key, value in flatten(old.model_dump()).items()
        if key in config.differences(old) and key.startswith(sizing)
    ]
    return (
        f"the {role} of init = {path} does not fit this run's; it was trained with "
        f"{', '.join(changed) or 'other data or code'}. Leave out the settings that change it"
    )
