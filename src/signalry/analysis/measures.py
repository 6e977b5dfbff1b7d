"""Runs every metric over a language, and keeps the reason for each that is undefined."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from signalry import metrics
from signalry.analysis.meanings import Meanings, understand
from signalry.core import SignalryError, progress_bar
from signalry.formats.language import Language
from signalry.metrics.distances import DISTANCES, EDIT_SCALES, MeaningDistance
from signalry.metrics.information import NORMALIZERS, UNITS, WEIGHTINGS
from signalry.metrics.labels import Coded, Labels, UndefinedError, choose, label
from signalry.metrics.topography import METHODS, check_sizes
from signalry.records.analysis import Analysis, Conventions, Figures, TopsimDetails

MAX_GROUPS = 1000

Distances = Mapping[str, MeaningDistance]

_CHOICES: dict[str, Mapping[str, Any]] = {
    "unit": UNITS,
    "weighting": WEIGHTINGS,
    "normalizer": NORMALIZERS,
    "edit_scale": EDIT_SCALES,
    "method": METHODS,
}


def check(conventions: Conventions, distances: Distances) -> None:
    """Refuses a bad option before any file is read."""
    for option, choices in _CHOICES.items():
        choose(option, getattr(conventions, option), choices)
    for distance in distances.values():
        if isinstance(distance, str):
            choose("distance", distance, DISTANCES)
    check_sizes(**conventions.model_dump(include={"max_rows", "seed", "resamples"}))


def measure(
    language: Language, source: str, conventions: Conventions, distances: Distances | None
) -> Analysis:
    meanings = understand(language.meanings) if language.meanings else None
    if distances is None:
        distances = {name: name for name in (meanings.usual if meanings else ["hamming"])}
    group, names = label(language.groups or [])
    if len(names) > MAX_GROUPS:
        raise SignalryError(
            f"{source}: {language.reading.group} has {len(names):,} values, and the limit is "
            f"{MAX_GROUPS:,} groups; group by another column"
        )
    members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum())[:-1]
    everything = np.arange(len(language.messages))
    held_out = everything if language.seen is None else everything[~np.array(language.seen)]

    steps = len(distances) * (1 + len(names))
    with progress_bar("analyze", steps) as bar:
        done = iter(range(1, steps + 1))
        gauge = _Gauge(
            label(language.messages),
            meanings,
            distances,
            conventions,
            lambda: bar.reach(next(done)),
        )
        whole = gauge.figures(everything, held_out)
        groups = {name: gauge.figures(r, r) for name, r in zip(names, members, strict=True)}

    notes = list(language.notes)
    if meanings and meanings.formulas:
        notes.append("The meanings are ShapeWorld concepts; attributes: colour, shape, operator.")
    if language.seen is not None:
        notes.append(f"Topsim uses the {len(held_out):,} rows with held-out concepts.")
    for of, figures in {"": whole, **{f" of {name}": g for name, g in groups.items()}}.items():
        notes += [
            f"Topsim ({name}){of} rests on a sample of {details.rows:,} rows, with seed "
            f"{conventions.seed}; --max-rows raises the limit."
            for name, details in figures.topsim_details.items()
            if not details.exact
        ]
    return Analysis(
        **dict(whole),
        groups=groups,
        source=source,
        reading=language.reading,
        conventions=conventions,
        notes=notes,
    )


@dataclass(frozen=True)
class _Gauge:
    messages: Coded
    meanings: Meanings | None
    distances: Distances
    conventions: Conventions
    advance: Callable[[], None]

    def figures(self, rows: Labels, topsim_rows: Labels) -> Figures:
        said = self.messages.take(rows)
        meant = self.meanings.attributes.take(rows) if self.meanings else None
        undefined: dict[str, str] = {}

        def of_meanings(name: str, metric: Callable[..., Any], *columns: Any, **given: Any) -> Any:
            try:
                if meant is None:
                    raise UndefinedError("there are no meanings")
                return metric(*columns, **given)
            except UndefinedError as reason:
                undefined[name] = str(reason)
                return None

        topsim: dict[str, float | None] = {}
        details = {}
        for name, distance in self.distances.items():
            summary = of_meanings(f"topsim.{name}", self._topsim, topsim_rows, distance)
            topsim[name] = summary and summary.value
            if summary:
                details[name] = TopsimDetails.model_validate(asdict(summary))
                undefined |= {f"topsim_details.{name}.{k}": v for k, v in summary.undefined.items()}
            self.advance()

        unit, vocabulary = self.conventions.unit, metrics.vocabulary_use(said)
        paired: dict[str, tuple[Callable[..., float], dict[str, Any]]] = {
            "entropy": (metrics.conditional_entropy, self._options("unit", "weighting")),
            "mutual_information": (metrics.mutual_information, self._options("unit")),
            "ami": (metrics.adjusted_mutual_information, self._options("normalizer")),
            "posdis": (metrics.posdis, {}),
            "bosdis": (metrics.bosdis, {}),
        }
        return Figures(
            rows=len(rows),
            distinct_messages=len(said.distinct),
            distinct_meanings=of_meanings("distinct_meanings", len, meant and meant.distinct),
            message_entropy=metrics.entropy(said, unit=unit),
            meaning_entropy=of_meanings("meaning_entropy", metrics.entropy, meant, unit=unit),
            **{
                name: of_meanings(name, metric, said, meant, **options)
                for name, (metric, options) in paired.items()
            },
            topsim=topsim,
            topsim_details=details,
            message_length=metrics.message_length(said),
            vocabulary_size=len(vocabulary),
            vocabulary={str(symbol): count for symbol, count in vocabulary.items()},
            undefined=undefined,
        )

    def _topsim(self, rows: Labels, distance: MeaningDistance) -> metrics.TopsimSummary:
        assert self.meanings is not None
        meant, distance = self.meanings.under(distance)
        options = self._options("edit_scale", "method", "max_rows", "resamples", "seed")
        said = self.messages.take(rows)
        return metrics.topsim_summary(said, meant.take(rows), distance=distance, **options)

    def _options(self, *names: str) -> dict[str, Any]:
        return self.conventions.model_dump(include=set(names))
