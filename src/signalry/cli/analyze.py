"""The `analyze` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import signalry
from signalry.cli.options import Encoding, Json, NoHeader, Sheet, without
from signalry.cli.tables import show_analysis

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
        bool, Option("--keep-tail", help="Also count the end mark and the symbols after it.")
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
    weighting: Annotated[
        str, Option(help="In H(M|C), give equal weight to each meaning or each row.")
    ] = "meaning",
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
        int, Option(help="How many shuffles test topsim; 0 skips the test and the intervals.")
    ] = 999,
    seed: Annotated[int, Option(help="The random seed for topsim's samples and shuffles.")] = 0,
    by_repetition: ByRepetition = False,
    round: Round = None,
    json: Json = False,
) -> None:
    """Measure a language, or how it changes in repeated games.

    A language gets its entropies, AMI, topsim, posdis and bosdis. Repeated games get their
    accuracy, words, novelty and likeness at each repetition.
    """
    arguments: dict[str, Any] = without(locals(), "json") | {
        "meaning": joined(meaning),
        "distance": joined(distance),
    }
    with redirect_stdout(sys.stderr):  # a user's metric may print
        result = signalry.analyze(**arguments, progress=True)
    show_analysis(result, json=json)


def joined(names: list[str] | None) -> str | None:
    """The values of an option that can be repeated, or given once with commas."""
    return ",".join(names) if names else None
