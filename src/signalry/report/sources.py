"""Finds what a report is to be made from, and gives each source a name of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path

from signalry.core import SignalryError, reading
from signalry.experiments.folders import RunFolder, StudyFolder
from signalry.experiments.repeated_games import holds_games
from signalry.records.sweep_results import SUFFIX

MAX_SOURCES = 1000


def find(sources: Iterable[str | PathLike[str]]) -> tuple[list[Path], list[Path]]:
    """Each source once, however often it is named; and the unfinished work found in folders."""
    found: dict[Path, Path] = {}
    unfinished = []
    for path in map(Path, sources):
        with reading(path, "a run, a study or a corpus file"):
            path.stat()
            inside = list(_inside(path, depth=2)) if path.is_dir() else [path]
            inside = inside or [path] * holds_games(path)
        if not inside:
            raise SignalryError(
                f"{path} holds no run or study; name a folder that `signalry train`, `learn` or "
                "`sweep` made, a folder of people's games, or a corpus file"
            )
        # If nothing has finished, the first one is refused when it is opened.
        ready = [one for one in inside if not one.is_dir() or RunFolder(one).finished] or inside
        unfinished += [one for one in inside if one not in ready]
        found |= {one.resolve(): one for one in ready}
    if not 1 <= len(found) <= MAX_SOURCES:
        raise SignalryError(f"a report takes 1 to {MAX_SOURCES:,} sources, not {len(found):,}")
    return list(found.values()), list(dict.fromkeys(unfinished))


def _inside(folder: Path, depth: int) -> Iterator[Path]:
    if RunFolder(folder).exists or StudyFolder(folder).exists:
        yield folder
        return
    yield from sorted(folder.glob(f"*{SUFFIX}"))
    for inner in sorted(filter(Path.is_dir, folder.iterdir())) if depth else ():
        yield from _inside(inner, depth - 1)


def names(paths: Sequence[Path]) -> dict[Path, str]:
    """The shortest end of each path that no other has. The rest says nothing to a reader.

    >>> list(names([Path("a/study"), Path("b/study"), Path("a/sizes.sweep.json")]).values())
    ['a/study', 'b/study', 'sizes']
    """
    whole = {path: path.resolve().parts for path in paths}
    found: dict[Path, str] = {}
    for size in range(1, max(map(len, whole.values()), default=0) + 1):
        ends = Counter(parts[-size:] for parts in set(whole.values()))
        for path, parts in whole.items():
            if ends[parts[-size:]] == 1:
                found.setdefault(path, Path(*parts[-size:]).as_posix().removesuffix(SUFFIX))
    return {path: found[path] for path in paths}
