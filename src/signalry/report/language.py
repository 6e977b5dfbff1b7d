"""What a language looks like: sunbursts, entropy over meanings, and the lexicon."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from math import log

from signalry.formats.cells import Message
from signalry.records.lexicon import Lexicon
from signalry.report import charts
from signalry.report.charts import Figure, Json, label, short
from signalry.report.tables import Cell, Number, Table, reasons

ByMeaning = dict[str, list[Message]]

MAX_LANGUAGES = 6  # whose messages are drawn; all have their figures in the tables
SUNBURST_MESSAGES = 300  # as in Mu & Goodman's Figure 4
# These keep the page small and its figures legible.
_SUNBURST_RINGS = 8
_SUNBURST_MEANINGS = 400
_SUNBURST_SYMBOLS = 600_000
_ENTROPY_DOTS = 400
_LEXICON_ROWS, _LEXICON_COLUMNS, _LEXICON_PANELS = 40, 42, 3
_LISTED_SYMBOLS = 3


class Sunbursts(Figure):
    """A figure that the page draws for whichever meaning the reader chooses."""

    kind = "sunbursts"


def by_meaning(messages: Sequence[Message], meanings: Sequence[str]) -> ByMeaning:
    language = defaultdict(list)
    for message, meaning in zip(messages, meanings, strict=True):
        language[meaning].append(message)
    return dict(language)


def sunbursts(languages: dict[str, ByMeaning], *, first: str | None = None) -> Sunbursts:
    sizes: Counter[str] = Counter()
    for language in languages.values():
        sizes.update({meaning: len(said) for meaning, said in language.items()})
    chosen = [first] if first in sizes and first else []
    chosen += [meaning for meaning, _ in sizes.most_common(_SUNBURST_MEANINGS) if meaning != first]
    symbols: dict[int | str, int] = {}
    meanings, room = {}, _SUNBURST_SYMBOLS
    for meaning in chosen:
        if room <= 0:
            break
        meanings[meaning] = bursts = [
            _burst(language.get(meaning, []), symbols) for language in languages.values()
        ]
        room -= sum(len(row) for burst in bursts for row in burst["rows"])
    names = sorted(meanings)
    plot = {
        "languages": list(map(label, languages)),
        "symbols": [label(symbol) for symbol in symbols],
        # Numbers keep their own colours from one report to the next.
        "colours": [s if isinstance(s, int) else place for s, place in symbols.items()],
        "meanings": [{"name": n[:200], "title": label(n), "bursts": meanings[n]} for n in names],
        "chosen": names.index(chosen[0]),
        "layout": {"width": charts.WIDTH, "height": 340 * -(-len(languages) // 3)}
        | {"font": charts.FONT},
    }
    caption = (
        f"Up to {SUNBURST_MESSAGES} messages, read from the centre outwards to at most "
        f"{_SUNBURST_RINGS} symbols. A colour is a symbol, and an angle a share of the messages. "
        "H is the entropy of all the messages for it, in nats."
    )
    left_out = len(sizes) - len(meanings)
    notes = [f"The list leaves out the {left_out:,} rarest meanings."] if left_out else []
    return Sunbursts("Messages for one meaning", caption, plot, notes)


def _burst(said: list[Message], symbols: dict[int | str, int]) -> Json:
    """Each row is a count, then the message as places in `symbols`."""
    size = min(len(said), SUNBURST_MESSAGES)  # evenly spaced, since a file may be sorted
    counts = Counter(said[n * len(said) // size][:_SUNBURST_RINGS] for n in range(size))
    rows = [
        [count, *(symbols.setdefault(symbol, len(symbols)) for symbol in message)]
        for message, count in counts.items()
    ]
    return {"rows": rows, "entropy": round(_entropy(said), 4), "messages": len(said)}


def _entropy(said: list[Message]) -> float:
    return sum(count * log(len(said) / count) for count in Counter(said).values()) / (
        len(said) or 1
    )


def entropy_spread(languages: dict[str, ByMeaning], styles: Sequence[int]) -> Figure | str:
    if all(len(set(said)) == 1 for language in languages.values() for said in language.values()):
        return "Each meaning has one message, so the entropy of each is 0."
    traces = []
    for place, (language, style) in enumerate(zip(languages.values(), styles, strict=True)):
        dotted = len(language) <= _ENTROPY_DOTS
        traces.append(
            {
                "type": "box",
                "orientation": "h",
                "y0": place,
                "x": [round(_entropy(said), 4) for said in language.values()],
                "text": [label(meaning) for meaning in language] if dotted else "",
                "boxpoints": "all" if dotted else False,
                "boxmean": True,
                "pointpos": 0,
                "jitter": 0.8,
                "width": 0.6,
                "hoverinfo": "x+text",
                "hoveron": "points" if dotted else "boxes",
                "fillcolor": charts.colour(style, 0.12),
                "line": {"color": charts.colour(style), "width": 1.5},
                "marker": {"color": charts.colour(style, 0.55), "size": 4},
            }
        )
    plot = charts.panels(
        {"": traces},
        charts.axis("Entropy of a meaning's messages (nats)", showgrid=True, rangemode="tozero"),
        charts.row_axis(list(languages)) | {"showgrid": False},
        height=90 + 55 * len(languages),
    )
    caption = (
        f"Each dot is a meaning (drawn for up to {_ENTROPY_DOTS}). Boxes mark the quartiles, and "
        "the dashed line the mean, which is H(M|C)."
    )
    return Figure("Spread of entropy over meanings", caption, plot)


def lexicon_blocks(lexicons: dict[str, Lexicon]) -> list[Figure | Table]:
    rows: list[list[Cell]] = []
    notes = []
    for name, lexicon in lexicons.items():
        notes += reasons([(f, f"in {name}, {why}") for f, why in lexicon.undefined.items()])
        for entry in lexicon.entries:
            rows += (
                [
                    *(name, entry.feature, str(one.symbol), str(one.position or "any")),
                    Number(one.strength),
                    Number(100 * one.with_feature, 1),
                    Number(100 * one.without_feature, 1),
                ]
                for one in entry.symbols[:_LISTED_SYMBOLS]
            )
    table = Table(
        "The strongest symbols for each feature",
        "Phi is the correlation between a meaning having the feature and its message having the "
        "symbol at that position. The last columns give how many messages have it there, with the "
        "feature and without. A pair must occur together three times to be listed.",
        ["Language", "Feature", "Symbol", "Position", "Phi", "With %", "Without %"],
        rows,
        notes,
    )
    remaining = iter(lexicons.items())
    figures = []
    while rows and (some := dict(islice(remaining, _LEXICON_PANELS))):
        figures.append(_lexicon_figure(some))
    return [*figures, table]


def _lexicon_figure(lexicons: dict[str, Lexicon]) -> Figure:
    fullest = sorted(lexicons.values(), key=lambda lexicon: -len(lexicon.entries))
    known = list(
        dict.fromkeys(e.feature for lexicon in fullest for e in lexicon.entries if e.symbols)
    )
    features = known[:_LEXICON_ROWS]
    traces, ticks, cut = {}, [], len(known) > len(features)
    for name, lexicon in lexicons.items():
        cells = [
            (features.index(entry.feature), one)
            for entry in lexicon.entries
            if entry.feature in features
            for one in entry.symbols
        ]
        cells.sort(key=lambda cell: -cell[1].strength)
        used = list(dict.fromkeys(one.symbol for _, one in cells))
        symbols = used[: _LEXICON_COLUMNS // len(lexicons)]
        symbols.sort(key=lambda symbol: (len(str(symbol)), str(symbol)))
        cut |= len(used) > len(symbols)
        cells = [cell for cell in cells if cell[1].symbol in symbols]
        ticks.append(symbols)
        traces[name] = [
            {
                "x": [symbols.index(one.symbol) for _, one in cells],
                "y": [row for row, _ in cells],
                "mode": "markers+text",
                "text": [str(o.position or "") if o.strength >= 0.3 else "" for _, o in cells],
                "textfont": {
                    "size": 10,
                    "color": ["#fff" if o.strength > 0.5 else charts.INK for _, o in cells],
                },
                "hovertext": [f"phi {one.strength:.2f}" for _, one in cells],
                "hoverinfo": "text",
                "marker": {"symbol": "square", "size": 16, "coloraxis": "coloraxis"}
                | {"color": [round(one.strength, 3) for _, one in cells]},
            }
        ]
    plot = charts.panels(
        traces,
        charts.axis("Symbol", tickfont={"size": 11}),
        charts.row_axis(features) | {"showgrid": False},
        height=100 + 18 * max(len(features), 5),
    )
    for place, symbols in enumerate(ticks, 1):
        plot["layout"][f"xaxis{place if place > 1 else ''}"] |= {
            "tickvals": list(range(len(symbols))),
            "ticktext": [label(symbol) for symbol in symbols],
            "range": [-0.7, len(symbols) - 0.3],
        } | ({"tickangle": 0} if all(len(str(symbol)) < 3 for symbol in symbols) else {})
    plot["layout"]["coloraxis"] = {
        "colorscale": [[0, "#ffffff"], [0.5, "#5b9fd0"], [1, "#08306b"]],
        "cmin": 0,
        "cmax": 1,
        "colorbar": {
            "title": {"text": "Phi", "font": charts.FONT},
            "thickness": 10,
            "outlinewidth": 0,
        },
    }
    if len(lexicons) == 1:  # no wider than its columns need
        labels = 8 * max((len(short(feature)) for feature in features), default=0)
        plot["layout"]["width"] = min(charts.WIDTH, 180 + labels + 19 * max(len(ticks[0]), 8))
    caption = (
        "Darker cells are symbols that go more strongly with a feature. A digit is the position "
        "at which the link is strongest; a dark cell without one is as strong at any position."
    )
    notes = [f"Only the strongest symbols of the first {len(features)} features are drawn."]
    return Figure("Which symbols go with what", caption, plot, notes if cut else [])
