"""Says what may have made training turn NaN, from the settings and from when it happened."""

from collections.abc import Iterator
from contextlib import contextmanager

from signalry.core import SignalryError, flatten
from signalry.core.errors import DivergedError
from signalry.experiments.config import ExperimentConfig

_FAR = 30  # times the usual value
_TINY = 1e-20  # dividing by less overflows


@contextmanager
def explaining_divergence(config: ExperimentConfig, *, updated: bool = True) -> Iterator[None]:
    """`updated` is False around work that trains nothing."""
    try:
        yield
    except DivergedError as error:
        advice = _advice(config, updated=updated and error.updated)
        raise SignalryError(f"{error}. {advice}") from None


def _advice(config: ExperimentConfig, *, updated: bool) -> str:
    values, usual = flatten(config.model_dump()), config.usual_values()
    rate = next(key for key in values if key.endswith(".learning_rate"))
    suspects = []
    for key, value in values.items():
        if not isinstance(value, float):
            continue
        is_rate = key.endswith("learning_rate")
        if is_rate and not updated:
            continue
        large = _FAR * (usual[rate] if is_rate else max(usual[key] or 0, 0.1))
        if value > large or 0 < value < _TINY:
            suspects.append(f"{key} = {value:g}")
    if suspects:
        return (
            f"The likely cause is {' or '.join(suspects)}, which is far from the recipe's value; "
            "start again with one nearer to it"
        )
    places = []
    if own := [name for name in config.own_code() if name not in config.callbacks]:
        places.append(f"{', '.join(own)} for a logarithm of 0 or a division by 0")
    if config.data:
        places.append("the data for very large numbers")
    steps = [f"check {' and '.join(places)}"] if places else []
    if updated:
        steps.append(f"lower {rate}")
    when = "" if updated else ", and no update came before it, so it is not the learning rate"
    return f"No setting is unusual{when}; {', or '.join(steps or ['try precision = float32'])}"
