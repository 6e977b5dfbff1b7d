"""Turns runs, studies, people's games and corpus files into one report."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from signalry.core import Location, SignalryError, reading, write
from signalry.experiments.analyze import READING_OPTIONS
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.repeated_games import analyze_games, holds_games
from signalry.experiments.runs.run import Run
from signalry.experiments.studies.study import Study
from signalry.records.sweep_results import SUFFIX

MAX_SOURCES = 1000

ReportSource = Location | Run | Study


def report(
    sources: ReportSource | Iterable[ReportSource],
    out: Location,
    *,
    title: str | None = None,
    metrics: Iterable[Any] | None = None,
    message: str | None = None,
    meaning: str | Sequence[str] | None = None,
    group: str | None = None,
    symbols: str | None = None,
    eos: int | str | None = None,
    by_repetition: bool = False,
    round: int | None = None,
) -> Path:
    """Writes one self-contained HTML file, and returns its path.

    A source is a run, a study, a folder of these, people's games, a sweep's NAME.sweep.json, or a
    corpus file. Runs that differ only in their seeds are averaged, and all repeated games share
    their charts. `metrics` are added to the tables of runs and corpus files. It and the options
    after it are those of `analyze`.
    """
    options = {name: value for name, value in dict(locals()).items() if name in READING_OPTIONS}
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise SignalryError(f"--out {out}: a report is a web page; end its name with .html")
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        sources = [sources]
    paths = _find(sources)
    runs = [Run(path) for path in paths if RunFolder(path).exists]
    studies = [path for path in paths if StudyFolder(path).exists]
    sweeps = [path for path in paths if path.name.endswith(SUFFIX)]
    files = [path for path in paths if not (path.is_dir() or path in sweeps)]
    games = [path for path in paths if holds_games(path) and path not in studies]
    games += [path for path in files if by_repetition and path not in games]
    files = [path for path in files if path not in games]
    if round is not None and not studies:
        raise SignalryError("--round is for a study, and no source is one; leave it out")
    for name, value in options.items():
        if value is not None and not files:
            raise SignalryError(
                f"--{name} is for a corpus file, and no source is one; leave it out"
            )
    from signalry.metrics.loading import load_metrics
    from signalry.report.conventions import conventions_section
    from signalry.report.corpus import corpus_sections
    from signalry.report.page import render
    from signalry.report.runs import run_sections
    from signalry.report.study_games import sections_with_games
    from signalry.report.sweep import sweep_section

    added = load_metrics(metrics, shown=())
    if added and not (runs or files):
        raise SignalryError(
            "--metric is for runs and corpus files, and no source is one; to add a metric to a "
            "sweep's report, give it to `signalry sweep`"
        )
    sections = list(map(sweep_section, sweeps))
    sections += run_sections(runs, added) if runs else []
    for path in studies:
        sections += sections_with_games(path, path.name * (len(studies) > 1))
    analyses = [analyze_games(path, round) for path in studies]
    repeated = [one for one in analyses if one.conditions or games]
    sections.append(conventions_section(repeated + [analyze_games(path) for path in games]))
    for path in files:
        sections += corpus_sections(path, path.name * (len(paths) > 1), options, added)
    counts = {"sweep": len(sweeps), "run": len(runs), "study": len(studies), "file": len(files)}
    counts["set of games"] = len(games)
    plural = {"sweep": "sweeps", "run": "runs", "study": "studies", "file": "files"}
    plural["set of games"] = "sets of games"
    summary = " and ".join(f"{n} {plural[w] if n > 1 else w}" for w, n in counts.items() if n)
    write(out, render(title or "Signalry report", f"From {summary}.", sections))
    return out


def _find(sources: Iterable[ReportSource]) -> list[Path]:
    """Each run, study and file once, however often it is named."""
    found: dict[Path, Path] = {}
    for source in sources:
        path = Path(source) if isinstance(source, str | PathLike) else source.path
        with reading(path, "a run, a study or a corpus file"):
            path.stat()
            inside = list(_folders(path, depth=2)) if path.is_dir() else [path]
            inside = inside or [path] * holds_games(path)
        if not inside:
            raise SignalryError(
                f"{path} holds no run or study; name a folder that `signalry train` or "
                "`signalry learn` made, a folder of people's games, or a corpus file"
            )
        found |= {one.resolve(): one for one in inside}
    if not 1 <= len(found) <= MAX_SOURCES:
        raise SignalryError(f"a report takes 1 to {MAX_SOURCES:,} sources, not {len(found):,}")
    return list(found.values())


def _folders(folder: Path, depth: int) -> Iterator[Path]:
    if RunFolder(folder).exists or StudyFolder(folder).exists:
        yield folder
    elif depth:
        for inner in sorted(filter(Path.is_dir, folder.iterdir())):
            yield from _folders(inner, depth - 1)
