"""The sections of a report on runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from signalry.analysis.lexicon import corpus_lexicon
from signalry.core import SignalryError
from signalry.experiments.folders import RunFolder
from signalry.experiments.runs.run import Run
from signalry.metrics.metric import Metric, displays
from signalry.report import language, scores
from signalry.report.about import counted, listed, run_games
from signalry.report.games import Games, example_games, named_items
from signalry.report.groups import VARIANT, Group, grouped
from signalry.report.page import Block, Section
from signalry.report.tables import Cell, Number, Table, count, percent
from signalry.report.tables import runs as tables
from signalry.report.tables.runs import Scores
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
        found = {group.name: corpus_lexicon(corpora[group.name]) for group in speaking}
        lexicons = [*preface(detailed), *language.lexicon_blocks(found)]
    tested, rebuilt = scores.tested(groups, metrics), scores.rebuilt(groups)
    results = [
        tables.main_table(tested, displays(metrics)),
        *tables.attribute_tables(tested),
        *tables.cross_play_tables(tested),
        *([tables.acre_table(rebuilt)] if rebuilt else []),
    ]
    games = list(map(_examples, played))
    for later in games[language.SHOWN_LANGUAGES :]:
        if isinstance(later, Games):
            later.folded = True
    return [
        Section("Results", results, _findings(groups, tested)),
        Section("Training", scores.training_figures(groups)),
        Section("Concept types", [*scores.type_figures(groups, tested), tables.type_table(tested)]),
        Section("Messages", messages),
        Section("Lexicon", lexicons),
        Section("Example games", [*preface(played), *games]),
        Section("Runs", [_run_table(groups)]),
    ]


def _findings(groups: Sequence[Group], tested: Sequence[Scores]) -> list[str]:
    configs, total = [group.config for group in groups], sum(len(g.runs) for g in groups)
    steps = sorted({_steps(run) for group in groups for run in group.runs})
    length = [f"{n:,}" for n in steps]
    if len(steps) > _MOST_IN_WORDS:
        length = [f"{length[0]} to {length[-1]}"]
    found = [
        f"{counted(total, 'run')} {'was' if total == 1 else 'were'} trained for "
        f"{listed(length)} steps (world: {listed(c.world for c in configs)}; "
        f"recipe: {listed(c.recipe for c in configs)}). {run_games(configs)}"
    ]
    sentences = []
    for split, concepts in (("seen", "that it trained on"), ("unseen", "that were held out")):
        means = {one.name: one.figure(f"accuracy.{split}") for one in tested}
        if figures := _figures(means, "%"):
            sentences.append(f"On concepts {concepts}, the student's accuracy is {figures}.")
    if figures := _figures({one.name: one.figure("ami", ".2f") for one in tested}):
        sentences.append(
            "How closely messages follow concepts (AMI, which is 0 by chance and 1 if each concept "
            f"has one message of its own) is {figures}."
        )
    if total > len(groups):
        sentences.append("Figures of several seeds are means, with their standard deviation (SD).")
    if len(groups) > 1 and any(len(group.runs) == 1 for group in groups):
        sentences.append("Where there is one seed, a difference may not hold for another.")
    if VARIANT in groups[0].condition:
        sentences.append(
            "Variants have the same settings, but their stored splits or their data differ, so "
            "they are not averaged."
        )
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
    except SignalryError as error:  # such as data that was edited since
        reason = str(error).replace(str(run.path), run.path.name)
        return f"No games of {group.name} are shown: {reason}."
    firsts = {one.trial.seen: place for place, one in reversed(list(enumerate(examples)))}
    shown = [examples[place] for place in sorted(firsts.values())]
    if not examples[0].listener_pictures:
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
            *map(count, (_steps(run), result.games, result.messages)),
            percent(result.accuracy.unseen),
        ]
        for group in groups
        for run in group.runs
        for result in [run.results]
    ]
    columns = ["Folder", "Game", "Recipe", "Seed", "Split seed", "Steps", "Test games", "Messages"]
    caption = "Each folder's config.toml has every setting."
    return Table("The runs in this report", caption, [*columns, "Unseen %"], rows)
