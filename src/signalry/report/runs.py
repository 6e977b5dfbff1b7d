"""The sections of a report on runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.run import Run
from signalry.games.settings import RECONSTRUCTION
from signalry.metrics import Metric
from signalry.report import language, scores
from signalry.report.games import example_games, named_items
from signalry.report.groups import Group, grouped
from signalry.report.page import Block, Section
from signalry.report.tables import Cell, Number, Table
from signalry.worlds.registry import traits

_EXAMPLE_GAMES = 6  # the sixth test game is the first with an unseen concept
_PAPERS_EXAMPLE = "red and triangle"


def run_sections(runs: Sequence[Run], metrics: Sequence[Metric] = ()) -> list[Section]:
    groups = grouped(runs)
    detailed = groups[: language.MAX_LANGUAGES]
    preface: list[Block] = []
    if len(detailed) < len(runs):
        preface = [
            "Each run invents its own language, so this shows the run with the lowest seed"
            + (f", for the first {len(detailed)} rows of Table 1." if groups != detailed else ".")
        ]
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
            *preface,
            language.sunbursts(languages, first=_PAPERS_EXAMPLE),
            language.entropy_spread(languages, [group.style for group in speaking]),
        ]
        found = {group.name: group.runs[0].lexicon() for group in speaking}
        lexicons = [*preface, *language.lexicon_blocks(found)]
    results = [
        scores.main_table(groups, metrics),
        *scores.naming_blocks(groups),
        *scores.cross_play_blocks(groups),
        *scores.acre_blocks(groups),
    ]
    return [
        Section("Results", results),
        Section("Training", scores.training_figures(groups)),
        Section("Concept types", scores.concept_types(groups)),
        Section("Messages", messages),
        Section("Lexicon", lexicons),
        Section("Example games", [*preface, *map(_examples, detailed)]),
        Section("Runs", [_run_table(groups)]),
    ]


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
            *(Number(count, 0) for count in (run.config["steps"], result.games, result.messages)),
            Number.mean([result.accuracy.unseen], percent=True),
        ]
        for group in groups
        for run, result in zip(group.runs, group.results, strict=True)
    ]
    columns = ["Folder", "Game", "Recipe", "Seed", "Split seed", "Steps", "Test games", "Messages"]
    caption = "Each folder's config.toml has every setting."
    return Table("The runs in this report", caption, [*columns, "Unseen %"], rows)
