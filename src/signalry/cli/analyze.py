"""The `analyze` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import signalry
from signalry.cli.convention_tables import plain, show_games
from signalry.cli.options import Encoding, Json, NoHeader, Sheet, without
from signalry.cli.tables import UNLIMITED, formatted, new_table, show_table
from signalry.records.analysis import BETWEEN, Analysis
from signalry.records.comparison import p_text
from signalry.records.conventions import GamesAnalysis
from signalry.report.tables import reasons

MessageColumn = Annotated[
    str | None,
    Option(metavar="COL[,COL...]", help="The column of messages, or one for each symbol."),
]
MeaningColumns = Annotated[
    list[str] | None, Option(metavar="COL[,COL...]", help="The column or columns of meanings.")
]
GroupColumn = Annotated[
    str | None, Option(metavar="COL", help="Also measure each value of this column separately.")
]
Symbols = Annotated[str | None, Option(help="Split messages into numbers, words or letters.")]
EndMark = Annotated[
    str | None,
    Option(metavar="SYMBOL", help="The symbol that ends a message, or none to count every symbol."),
]
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metric",
        metavar="NAME",
        help="Add module:Class, or a built-in metric like posdis; can be repeated.",
    ),
]
ByRepetition = Annotated[
    bool, Option("--by-repetition", help="Read a file of trials as games, not as a language.")
]
Round = Annotated[
    int | None,
    Option(help="The round whose repeated games are measured, in place of a study's last."),
]


def analyze(
    source: Annotated[
        Path,
        Argument(
            metavar="FILE|RUN",
            help="A file of messages, or the folder of a run, of a study or of people's games.",
        ),
    ],
    message: MessageColumn = None,
    meaning: MeaningColumns = None,
    group: GroupColumn = None,
    symbols: Symbols = None,
    eos: EndMark = None,
    keep_tail: Annotated[
        bool, Option("--keep-tail", help="Count the end mark and the symbols after it.")
    ] = False,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    sheet: Sheet = None,
    distance: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[,NAME...]",
            help="Compare meanings for topsim by hamming, euclidean, cosine, edit or hausdorff.",
        ),
    ] = None,
    metrics: Metrics = None,
    unit: Annotated[str, Option(help="Give entropies in nats or bits.")] = "nats",
    weighting: Annotated[str, Option(help="Average H(M|C) by meaning or by row.")] = "meaning",
    normalizer: Annotated[
        str,
        Option(help="Normalize AMI by the entropies' arithmetic or geometric mean, max or min."),
    ] = "arithmetic",
    edit_scale: Annotated[
        str, Option(help="Divide edit distance by the mean length, the longer length, or none.")
    ] = "mean",
    method: Annotated[str, Option(help="Correlate topsim by spearman or pearson.")] = "spearman",
    max_rows: Annotated[
        int | None, Option(help="Estimate topsim from a sample above this many distinct rows.")
    ] = None,
    resamples: Annotated[
        int, Option(help="How many shuffles give topsim's p-value; 0 skips it and the intervals.")
    ] = 999,
    seed: Annotated[int, Option(help="The random seed for topsim's samples and shuffles.")] = 0,
    by_repetition: ByRepetition = False,
    round: Round = None,
    json: Json = False,
) -> None:
    """Measure a language (entropy, AMI, topsim and more), or games by repetition."""
    arguments: dict[str, Any] = without(locals(), "json") | {
        "meaning": joined(meaning),
        "distance": joined(distance),
    }
    with redirect_stdout(sys.stderr):  # a user's metric may print
        result = signalry.analyze(**arguments, progress=True)
    if json:
        print(result.model_dump_json(indent=2))
    elif isinstance(result, GamesAnalysis):
        show_games(result)
    else:
        _show_analysis(result)


def joined(names: list[str] | None) -> str | None:
    """The values of an option that can be repeated, or given once with commas."""
    return ",".join(names) if names else None


def _show_analysis(result: Analysis) -> None:
    from signalry.metrics.builtin import BUILT_IN  # SciPy is slow to import
    from signalry.metrics.metric import displays

    conventions, shown = result.conventions, displays(BUILT_IN.values()) | result.displays
    table = new_table("Measure", "Value")
    for name, display in shown.items():
        unit = f", {conventions.unit}" * (name in BUILT_IN and "unit" in BUILT_IN[name].options)
        table.add_row(display.heading + unit, formatted(result.value(name), display))
    show_table(plain(result.source), table)

    repeat = result.meanings_repeat
    first, *rest = ["Topsim\nbetween"] * repeat + ["Topsim"]
    table = new_table("Distance", first, "95% interval", "Mantel p", *rest, "Meanings", "Rows")
    for name in result.topsim:
        (value, interval), *others = result.topsims(name, both=repeat)
        how = result.topsim_details.get(name)
        table.add_row(
            name,
            _number(value),
            " to ".join(map(_number, interval or [None])),
            "-" if how is None or how.p_value is None else p_text(how.p_value),
            *(_number(other) for other, _ in others),
            *((f"{how.meanings:,}", f"{how.rows:,}") if how else ("-", "-")),
        )
    show_table(f"Topsim: {conventions.method}, edit scale {conventions.edit_scale}", table)

    if result.groups:
        keys = ["rows", "entropy", "ami", "posdis", "bosdis", *result.displays]
        headings = [shown[key].heading.replace(" ", "\n", 1) for key in keys]
        # A meaning may repeat across groups and not within any.
        both = any(group.meanings_repeat for group in result.groups.values())
        headings += [n + end for n in result.topsim for end in ["\nbetween"] * both + [""]]
        table = new_table(plain(result.reading.group), *headings)
        for name, group in result.groups.items():
            cells = [formatted(group.value(key), shown[key]) for key in keys]
            cells += [_number(v) for n in group.topsim for v, _ in group.topsims(n, both=both)]
            table.add_row(plain(name), *cells)
        show_table("Groups, with topsim for each distance", table, width=UNLIMITED)

    undefined = [p for one in (result, *result.groups.values()) for p in one.undefined.items()]
    lines = [f"Read as {result.reading.summary}.", conventions.summary]
    lines += [BETWEEN] * repeat + result.notes
    print("\n".join(map(plain, lines + reasons(undefined))))


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"
