"""Computes every metric of a language, and keeps the reason for each that is undefined."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

import numpy as np

from signalry.analysis.meanings import parse_meanings
from signalry.core import SignalryError, progress_bar
from signalry.formats.cells import Meaning, Message
from signalry.formats.language import Language
from signalry.metrics import Metric, TopsimSummary, topsim_summary, vocabulary_use
from signalry.metrics.builtin import BUILT_IN
from signalry.metrics.distances import DISTANCES, EDIT_SCALES, MeaningDistance
from signalry.metrics.information import NORMALIZERS, UNITS, WEIGHTINGS
from signalry.metrics.labels import Labels, UndefinedError, choose, label
from signalry.metrics.metric import Measured, compute, displays
from signalry.metrics.topography import METHODS, check_sizes
from signalry.records.analysis import Analysis, Conventions, Figures

MAX_GROUPS = 1000

_CHOICES: dict[str, Mapping[str, Any]] = {
    "unit": UNITS,
    "weighting": WEIGHTINGS,
    "normalizer": NORMALIZERS,
    "edit_scale": EDIT_SCALES,
    "method": METHODS,
}
_TOPSIM_OPTIONS = {"edit_scale", "method", "max_rows", "resamples", "seed"}


def check(conventions: Conventions, distances: Iterable[MeaningDistance]) -> None:
    """Refuses a bad option before any file is read."""
    for option, choices in _CHOICES.items():
        choose(option, getattr(conventions, option), choices)
    for distance in distances:
        if isinstance(distance, str):
            choose("distance", distance, DISTANCES)
    check_sizes(conventions.max_rows, conventions.seed, conventions.resamples)


def measure_only(
    messages: list[Message], meanings: list[Meaning] | None, metrics: Sequence[Metric]
) -> Measured:
    """The values that `measure` gives these metrics, without the built-in figures."""
    return compute(
        metrics, label(messages), parse_meanings(meanings).attributes if meanings else None
    )


def measure(
    language: Language,
    conventions: Conventions,
    distances: Mapping[str, MeaningDistance] | None,
    metrics: Sequence[Metric],
) -> Analysis:
    messages = label(language.messages)
    meanings = parse_meanings(language.meanings) if language.meanings else None
    if distances is None:
        distances = {name: name for name in (meanings.distances if meanings else ["hamming"])}
    members = _group_rows(language)
    everything = np.arange(len(language.messages))
    held_out = everything if language.seen is None else everything[~np.array(language.seen)]
    steps = count(1)

    def topsim(rows: Labels, distance: MeaningDistance) -> TopsimSummary:
        if meanings is None:
            raise UndefinedError("there are no meanings")
        meant, distance = meanings.for_topsim(distance)
        options = conventions.model_dump(include=_TOPSIM_OPTIONS)
        return topsim_summary(messages.take(rows), meant.take(rows), distance=distance, **options)

    def figures(rows: Labels, topsim_rows: Labels) -> Figures:
        said, meant = messages.take(rows), meanings.attributes.take(rows) if meanings else None
        values, undefined = compute(BUILT_IN.values(), said, meant, **dict(conventions))
        added = compute(metrics, said, meant)
        undefined |= {f"metrics.{name}": why for name, why in added.undefined.items()}
        details: dict[str, Any] = {}
        for name, distance in distances.items():
            try:
                details[name] = asdict(summary := topsim(topsim_rows, distance))
                for key, why in summary.undefined.items():
                    detail = f"topsim_details.{name}.{key}"
                    undefined[f"topsim_between.{name}" if key == "between" else detail] = why
            except UndefinedError as reason:
                undefined[f"topsim.{name}"] = undefined[f"topsim_between.{name}"] = str(reason)
            bar.reach(next(steps))
        others = {
            "topsim_between": {name: details.get(name, {}).get("between") for name in distances},
            "topsim": {name: details.get(name, {}).get("value") for name in distances},
            "topsim_details": details,
            "vocabulary": {str(symbol): times for symbol, times in vocabulary_use(said).items()},
            "metrics": added.values,
            "undefined": undefined,
        }
        return Figures.model_validate(values | others)

    with progress_bar("analyze", len(distances) * (1 + len(members))) as bar:
        whole = figures(everything, held_out)
        groups = {name: figures(rows, rows) for name, rows in members.items()}

    notes = list(language.notes)
    if meanings and meanings.formulas:
        notes.append("The meanings are ShapeWorld concepts; attributes: colour, shape, operator.")
    if meanings and "edit" in distances and meanings.are_words:
        notes.append("Each meaning is one word, so the edit distance counts its letters.")
    if language.seen is not None:
        notes.append(f"Topsim uses the {len(held_out):,} rows with held-out concepts.")
    for of, part in {"": whole, **{f" of {name}": g for name, g in groups.items()}}.items():
        notes += [
            f"Topsim ({name}){of} rests on a sample of {details.rows:,} rows, with seed "
            f"{conventions.seed}; --max-rows raises the limit."
            for name, details in part.topsim_details.items()
            if not details.exact
        ]
    return Analysis(
        **dict(whole),
        groups=groups,
        source=language.source,
        reading=language.reading,
        conventions=conventions,
        displays=displays(metrics),
        notes=notes,
    )


def _group_rows(language: Language) -> dict[str, Labels]:
    group, names = label(language.groups or [])
    if len(names) > MAX_GROUPS:
        raise SignalryError(
            f"{language.source}: {language.reading.group} has {len(names):,} values, and the limit "
            f"is {MAX_GROUPS:,} groups; group by another column"
        )
    members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum())[:-1]
    return dict(zip(names, members, strict=True))
