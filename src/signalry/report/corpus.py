"""The sections of a report on files of messages."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from signalry.analysis.lexicon import Feature, lexicon
from signalry.experiments.analyze import analyze, open_language
from signalry.formats.cells import Meaning
from signalry.formats.language import Language
from signalry.metrics.metric import Metric
from signalry.records.analysis import Analysis
from signalry.records.comparison import p_text
from signalry.records.lexicon import Lexicon
from signalry.report import charts, language
from signalry.report.about import counted
from signalry.report.charts import Figure
from signalry.report.page import Block, Section
from signalry.report.tables import number
from signalry.report.tables.languages import analysis_tables

_DRAWN_SYMBOLS = 40
_MOST_FEATURES = 400
_NO_MEANING = "(any meaning)"


def corpus_sections(
    path: Path, name: str, reading: Mapping[str, Any], metrics: Sequence[Metric]
) -> list[Section]:
    """`reading` holds options of `analyze`. `name` is empty where the report has one source."""
    analysis, rows = analyze(path, metrics=metrics, **reading), open_language(path, **reading)
    assert isinstance(analysis, Analysis)
    members = defaultdict(list)
    for row, group in enumerate(rows.groups or [path.name] * len(rows.messages)):
        members[group].append(row)
    detailed = dict(islice(members.items(), language.MAX_LANGUAGES))
    preface: list[Block] = []
    if len(detailed) < len(members):
        preface = [f"This shows the first {len(detailed)} of the {len(members):,} groups."]
    names = {meaning: _name(meaning, rows) for meaning in set(rows.meanings or ())}
    languages = {
        group: language.by_meaning(
            [rows.messages[row] for row in own],
            [names[rows.meanings[row]] if rows.meanings else _NO_MEANING for row in own],
        )
        for group, own in detailed.items()
    }
    wholes = {
        group: languages[group] | {_NO_MEANING: language.Said(rows.messages[n] for n in own)}
        for group, own in detailed.items()
    }
    trees = language.message_trees(wholes, first=_NO_MEANING, symbols=rows.reading.symbols)
    messages = [*preface, trees]
    lexicons: list[Block] = []
    if rows.meanings:
        messages.append(language.entropy_spread(languages, range(len(languages))))
        found = {group: _lexicon(rows, own) for group, own in detailed.items()}
        lexicons = [*preface, *language.lexicon_blocks(found)]
    about = " ".join([f"{path.name} was read as {analysis.reading.summary}.", *analysis.notes])
    return [
        Section("Measures", [about, *analysis_tables(analysis)], [_findings(path, analysis)], name),
        Section("Messages", messages + _symbol_use(analysis), source=name),
        Section("Lexicon", lexicons, source=name),
    ]


def _findings(path: Path, found: Analysis) -> str:
    meanings = (
        f", for {counted(found.distinct_meanings, 'meaning')}" if found.distinct_meanings else ""
    )
    sentences = [
        f"{path.name} holds {counted(found.rows, 'message')} ({found.distinct_messages:,} "
        f"distinct){meanings}. Their mean length is {found.message_length:.1f}, and the vocabulary "
        f"has {counted(found.vocabulary_size, 'symbol')}."
    ]
    if found.ami is not None:
        sentences.append(
            "How closely messages follow meanings (AMI, which is 0 by chance and 1 if each meaning "
            f"has one message of its own) is {found.ami:z.2f}."
        )
    for distance, how in list(found.topsim_details.items())[:1]:
        test = f", with a Mantel p of {p_text(how.p_value)}" if how.p_value is not None else ""
        value, interval = found.topsims(distance, both=True)[0]
        if value is None:
            continue
        name = "topsim between different meanings" if found.meanings_repeat else "topsim"
        sentences.append(
            f"How far like meanings get like messages ({name}, by {distance} distance, which is 0 "
            f"by chance) is {number(value, interval=interval)}{test}, over "
            f"{counted(how.meanings, 'meaning')}."
        )
        own = [(one.topsim_between.get(distance), name) for name, one in found.groups.items()]
        if len(known := sorted((value, name) for value, name in own if value is not None)) > 1:
            low, high = (f"{value:z.2f} ({name})" for value, name in (known[0], known[-1]))
            sentences.append(
                f"Those figures pool the {len(own):,} groups of {found.reading.group}. Within a "
                f"group, it is from {low} up to {high}."
            )
    return " ".join(sentences)


def _name(meaning: Meaning, rows: Language) -> str:
    phrase = len(rows.reading.meaning) == 1 and all(isinstance(part, str) for part in meaning)
    return (" " if phrase else ", ").join(map(str, meaning))


def _symbol_use(analysis: Analysis) -> list[Block]:
    drawn = dict(islice(analysis.vocabulary.items(), _DRAWN_SYMBOLS))
    if not drawn:
        return []
    total = sum(analysis.vocabulary.values())
    bars = {"type": "bar", "orientation": "h", "x": [100 * n / total for n in drawn.values()]}
    plot = charts.panels(
        {"": [bars | {"marker": {"color": charts.colour(0)}, "hoverinfo": "x"}]},
        charts.axis("Share of all symbols (%)", showgrid=True),
        charts.row_axis(list(drawn)),
        height=100 + 16 * len(drawn),
    )
    caption = f"The commonest {len(drawn)} of {analysis.vocabulary_size:,} symbols, in all rows."
    return [Figure("Use of the vocabulary", caption, plot)]


def _lexicon(rows: Language, own: Sequence[int]) -> Lexicon:
    assert rows.meanings is not None
    meanings = [rows.meanings[row] for row in own]
    distinct = dict.fromkeys(meanings)
    sizes = set(map(len, distinct))
    columns = rows.reading.meaning
    phrases = len(columns) == 1 and all(isinstance(v, str) for one in distinct for v in one)
    if phrases or len(sizes) > 1:  # a word or member means the same wherever it stands
        features = {meaning: list(_words(meaning)) for meaning in distinct}
    else:
        if {len(columns)} != sizes:
            columns = [f"{columns[0]} {place + 1}" for place in range(max(sizes))]
        features = {
            meaning: [Feature(c, f"{c} = {v}") for c, v in zip(columns, meaning, strict=True)]
            for meaning in distinct
        }
    found = lexicon([rows.messages[row] for row in own], meanings, features, most=_MOST_FEATURES)
    found.entries.sort(key=lambda entry: (entry.kind, len(entry.feature), entry.feature))
    return found


def _words(meaning: Meaning) -> Iterator[Feature]:
    """The words of a meaning. In a formula, "not red" is one feature, distinct from "red"."""
    words = [
        word
        for value in meaning
        for word in (value.split() if isinstance(value, str) else [str(value)])
    ]
    for before, word in zip(["", *words], words, strict=False):
        yield Feature("word", f"not {word}" if before == "not" else word)
