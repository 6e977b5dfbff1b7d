"""The sections of a report on runs."""

import os
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.run import Run
from signalry.games.settings import RECONSTRUCTION
from signalry.metrics import Metric
from signalry.report import language, scores
from signalry.report.about import counted, listed, run_games
from signalry.report.games import Games, example_games, named_items
from signalry.report.groups import Group, grouped
from signalry.report.page import Block, Section
from signalry.report.tables import Cell, Number, Table
from signalry.worlds.registry import traits

_EXAMPLE_GAMES = 6  # the sixth test game is the first with an unseen concept
_MOST_WITH_GAMES = 24  # each needs its agents loaded, and adds dozens of pictures
_MOST_IN_WORDS = 4  # groups that get a sentence each
_PAPERS_EXAMPLE = "red and triangle"


def run_sections(runs: Sequence[Run], metrics: Sequence[Metric] = ()) -> list[Section]:
    groups = grouped(runs)
    detailed, played = groups[: language.MAX_LANGUAGES], groups[:_MOST_WITH_GAMES]

    def preface(shown: Sequence[Group]) -> list[Block]:
        rows = f", for the first {len(shown)} rows of results" * (len(shown) < len(groups))
        note = (
            f"Each run invents its own language, so this shows the run with the lowest seed{rows}."
        )
        return [note] if len(shown) < len(runs) else []

    corpora = {group.name: group.runs[0].corpus for group in detailed}
    speaking = [group for group in detailed if len(corpora[group.name])]
    messages: list[Block] = ["These agents send no symbols."]
    lexicons: list[Block] = []
    if speaking:
        languages = {
            name: language.by_meaning(corpus.messages, corpus.concepts)
            for name, corpus in corpora.items()
            if len(corpus)
        }
        messages = [
            *preface(detailed),
            language.message_trees(languages, first=_PAPERS_EXAMPLE),
            language.entropy_spread(
                languages, [n for n, g in enumerate(detailed) if g in speaking]
            ),
        ]
        found = {group.name: group.runs[0].lexicon() for group in speaking}
        lexicons = [*preface(detailed), *language.lexicon_blocks(found)]
    results = [
        scores.main_table(groups, metrics),
        *scores.naming_blocks(groups),
        *scores.cross_play_blocks(groups),
        *scores.acre_blocks(groups),
    ]
    games = list(map(_examples, played))
    for later in games[language.SHOWN_LANGUAGES :]:
        if isinstance(later, Games):
            later.folded = True
    return [
        Section("Results", results, _findings(groups)),
        Section("Training", scores.training_figures(groups)),
        Section("Concept types", scores.concept_types(groups)),
        Section("Messages", messages),
        Section("Lexicon", lexicons),
        Section("Example games", [*preface(played), *games]),
        Section("Runs", [_run_table(groups)]),
    ]


def _findings(groups: Sequence[Group]) -> list[str]:
    configs, count = [group.config for group in groups], sum(len(g.runs) for g in groups)
    steps = sorted({_steps(run) for group in groups for run in group.runs})
    length = [f"{n:,}" for n in steps]
    if len(steps) > _MOST_IN_WORDS:
        length = [f"{length[0]} to {length[-1]}"]
    found = [
        f"{counted(count, 'run')} {'was' if count == 1 else 'were'} trained for "
        f"{listed(length)} steps (world: {listed(c.world for c in configs)}; "
        f"recipe: {listed(c.recipe for c in configs)}). {run_games(configs)}"
    ]
    sentences = []
    for split, concepts in (("seen", "that it trained on"), ("unseen", "that were held out")):
        means = {g.name: g.mean(attrgetter(f"accuracy.{split}"), percent=True) for g in groups}
        if figures := _figures(means, "%"):
            sentences.append(f"On concepts {concepts}, the student's accuracy is {figures}.")
    if figures := _figures({group.name: group.mean(attrgetter("ami")) for group in groups}):
        sentences.append(
            "How closely messages follow concepts (AMI, which is 0 by chance and 1 if each concept "
            f"has one message of its own) is {figures}."
        )
    if count > len(groups):
        sentences.append("Figures of several seeds are means, with their standard deviation (SD).")
    if len(groups) > 1 and any(len(group.runs) == 1 for group in groups):
        sentences.append("Where there is one seed, a difference may not hold for another.")
    return [*found, " ".join(sentences)]


def _steps(run: Run) -> int:
    """Fewer than its setting, if it reached its goal or a callback stopped it."""
    return int(max((row["step"] for row in run.history), default=run.config["steps"]))


def _figures(means: dict[str, Number | None], unit: str = "") -> str:
    """Each group's figure in words, or the lowest and highest of many."""
    known = {name: mean for name, mean in means.items() if mean}
    words = {
        name: mean.shown
        + unit
        + mean.spread.replace("(", " (SD ")
        + f" for {name}" * (len(means) > 1)
        for name, mean in known.items()
    }
    if len(known) > _MOST_IN_WORDS:
        low, *_, high = sorted(known, key=lambda name: known[name].value)
        return f"from {words[low]} up to {words[high]}"
    if any("," in name for name in known):
        return "; ".join(words.values())
    return listed(words.values()) if words else ""


def _examples(group: Group) -> Block:
    from signalry.experiments.runs.build import UnavailableError
    from signalry.experiments.runs.probing import run_examples

    run = group.runs[0]
    folder, data = RunFolder(run.path), run.config["data"]
    # A run is often passed on without its weights or its data; all else can still be shown.
    if not folder.checkpoint("best").exists():
        return f"No games of {group.name} are shown: its best.safetensors is missing."
    if data and not Path(data).exists():
        return f"No games of {group.name} are shown: its folder of data is missing."
    try:
        examples = run_examples(folder, _EXAMPLE_GAMES)
    except UnavailableError as error:
        return f"No games of {group.name} are shown: {error}."
    firsts = {one.trial.seen: place for place, one in reversed(list(enumerate(examples)))}
    shown = [examples[place] for place in sorted(firsts.values())]
    if run.config["game"] == RECONSTRUCTION:
        return named_items(group.name, [one.trial for one in examples])
    return example_games(group.name, shown, cropped=traits(run.config["world"]).drawn)


def _run_table(groups: Sequence[Group]) -> Table:
    # Without the folders above them, which say nothing to a reader.
    root = os.path.commonpath([run.path.resolve().parent for g in groups for run in g.runs])
    rows: list[list[Cell]] = [
        [
            str(run.path.resolve().relative_to(root)),
            group.name,
            *(str(run.config[key]) for key in ("recipe", "seed", "split_seed")),
            *(Number(count, 0) for count in (_steps(run), result.games, result.messages)),
            Number.mean([result.accuracy.unseen], percent=True),
        ]
        for group in groups
        for run, result in zip(group.runs, group.results, strict=True)
    ]
    columns = ["Folder", "Game", "Recipe", "Seed", "Split seed", "Steps", "Test games", "Messages"]
    caption = "Each folder's config.toml has every setting."
    return Table("The runs in this report", caption, [*columns, "Unseen %"], rows, keys=1)
