"""What a language looks like: its messages, entropy over meanings, and the lexicon."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, islice
from math import ceil, log

from signalry.formats.cells import Message
from signalry.records.lexicon import Association, Lexicon
from signalry.report import charts
from signalry.report.charts import Figure, Json, label
from signalry.report.tables import Table, short
from signalry.report.tables.languages import lexicon_table

MAX_LANGUAGES = 100  # whose messages are drawn; all have their figures in the tables
SHOWN_LANGUAGES = 6  # until the reader asks for others
TREE_MESSAGES = 300  # as in Mu & Goodman's Figure 4
# These keep the page small and its figures legible.
_TREE_DEPTH = {"numbers": 8, "words": 8, "letters": 16}
_TREE_MEANINGS = 400
_TREE_SYMBOLS = 800_000
_LISTED_MESSAGES = 30
_ENTROPY_DOTS = 400
_LEXICON_ROWS, _LEXICON_COLUMNS, _LEXICON_PANELS = 40, 14, 3  # a panel must fit a phone


class Said(list[Message]):
    """The messages for one meaning."""

    @cached_property
    def counts(self) -> Counter[Message]:
        return Counter(self)

    @cached_property
    def entropy(self) -> float:
        sizes = Counter(self.counts.values())
        total = sum(many * size * log(len(self) / size) for size, many in sizes.items())
        return round(total / (len(self) or 1), 4)


ByMeaning = dict[str, Said]


class Trees(Figure):
    """A figure that the page draws for whichever meaning and languages the reader chooses."""

    kind = "trees"


def by_meaning(messages: Sequence[Message], meanings: Sequence[str]) -> ByMeaning:
    language: ByMeaning = defaultdict(Said)
    for message, meaning in zip(messages, meanings, strict=True):
        language[meaning].append(message)
    return dict(language)


def message_trees(
    languages: dict[str, ByMeaning], *, first: str | None = None, symbols: str = "numbers"
) -> Trees:
    """`symbols` is what a message is made of: numbers, words or letters."""
    sizes: Counter[str] = Counter()
    for language in languages.values():
        sizes.update({meaning: len(said) for meaning, said in language.items()})
    chosen = [first] if first in sizes and first else []
    chosen += [meaning for meaning, _ in sizes.most_common(_TREE_MEANINGS) if meaning != first]
    places: dict[int | str, int] = defaultdict(count().__next__)  # numbered as they come
    meanings, room, depth = {}, _TREE_SYMBOLS, _TREE_DEPTH[symbols]
    for meaning in chosen:
        if room <= 0:
            break
        meanings[meaning] = trees = [
            _tree(language[meaning], places, depth) if meaning in language else None
            for language in languages.values()
        ]
        room -= sum(len(row) for tree in trees if tree for row in tree["rows"] + tree["listed"])
    names = sorted(meanings)
    plot = {
        # Text on the left of a sunburst would read backwards.
        "type": "sunburst" if symbols == "numbers" else "icicle",
        "space": "" if symbols == "letters" else " ",
        "languages": list(map(short, languages)),
        "shown": SHOWN_LANGUAGES,
        "symbols": list(map(short, places)),
        # Numbers keep their own colours from one report to the next.
        "colours": [s if isinstance(s, int) else place for s, place in places.items()],
        "meanings": [{"name": short(name), "trees": meanings[name]} for name in names],
        "chosen": names.index(chosen[0]),
        "font": charts.FONT,
    }
    way, size = "the centre outwards", "an angle"
    if plot["type"] == "icicle":
        way, size = "left to right", "a height"
    caption = (
        f"Up to {TREE_MESSAGES} messages, read from {way} to at most {depth} symbols. A colour is "
        f"a symbol, and {size} a share of the messages. H is the entropy of all the messages for "
        "the meaning, in nats."
    )
    left_out = len(sizes) - len(meanings)
    notes = [f"The menu leaves out the {left_out:,} rarest meanings."] if left_out else []
    return Trees("Messages for one meaning", caption, plot, notes)


def _tree(said: Said, places: dict[int | str, int], depth: int) -> Json:
    def rows(counts: Iterable[tuple[Message, int]]) -> list[list[int]]:
        """Each is a count, then the message as places in the list of symbols."""
        return [[n, *map(places.__getitem__, message)] for message, n in counts]

    size = min(len(said), TREE_MESSAGES)  # evenly spaced, since a file may be sorted
    drawn = Counter(said[n * len(said) // size][:depth] for n in range(size))
    return {
        "rows": rows(drawn.items()),
        "listed": rows(said.counts.most_common(_LISTED_MESSAGES)),
        "distinct": len(said.counts),
        "messages": len(said),
        "entropy": said.entropy,
    }


def entropy_spread(languages: dict[str, ByMeaning], styles: Sequence[int]) -> Figure | str:
    if all(len(said.counts) == 1 for language in languages.values() for said in language.values()):
        return "Each meaning has one message, so the entropy of each is 0."
    traces = []
    for place, (language, style) in enumerate(zip(languages.values(), styles, strict=True)):
        dotted = len(language) <= _ENTROPY_DOTS
        traces.append(
            {
                "type": "box",
                "orientation": "h",
                "y0": place,
                "x": [said.entropy for said in language.values()],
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
        charts.row_axis(list(languages)),
        height=100 + (55 if len(languages) <= SHOWN_LANGUAGES else 28) * len(languages),
    )
    caption = (
        f"Each dot is a meaning (drawn for up to {_ENTROPY_DOTS}). Boxes mark the quartiles, and "
        "the dashed line the mean, which is H(M|C)."
    )
    return Figure("Spread of entropy over meanings", caption, plot)


def lexicon_blocks(lexicons: dict[str, Lexicon]) -> list[Figure | Table]:
    remaining = iter(lexicons.items())
    figures: list[Figure] = []
    while some := dict(islice(remaining, _LEXICON_PANELS)):
        if any(entry.symbols for lexicon in some.values() for entry in lexicon.entries):
            figures.append(figure := _lexicon_figure(some))
            figure.title += f": {'; '.join(some)}" * (len(some) < len(lexicons))
            figure.folded = len(figures) * _LEXICON_PANELS > SHOWN_LANGUAGES
    return [*figures, lexicon_table(lexicons)]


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
        kept = used[: _LEXICON_COLUMNS * (_LEXICON_PANELS // len(lexicons))]
        kept.sort(key=lambda symbol: (len(str(symbol)), str(symbol)))
        cut |= len(used) > len(kept)
        panels = ceil(len(kept) / _LEXICON_COLUMNS)
        for part in range(panels):
            ticks.append(kept[part * len(kept) // panels : (part + 1) * len(kept) // panels])
            traces[name + f" ({part + 1} of {panels})" * (panels > 1)] = [
                _squares(cells, ticks[-1])
            ]
    plot = charts.panels(
        traces,
        charts.axis("Symbol", tickfont={"size": 11}),
        charts.row_axis(features),
        height=100 + 18 * max(len(features), 5),
    )
    for place, symbols in enumerate(ticks, 1):
        plot["layout"][f"xaxis{place if place > 1 else ''}"] |= {
            "tickvals": list(range(len(symbols))),
            "ticktext": [label(symbol) for symbol in symbols],
            "range": [-0.7, len(symbols) - 0.3],
        }
    plot["widest"] = 22 * _LEXICON_COLUMNS  # of a panel
    plot["layout"]["coloraxis"] = {
        # From clear, so that it reads the same on a dark page.
        "colorscale": [[0, "rgba(10,100,210,0)"], [1, "rgba(10,100,210,1)"]],
        "cmin": 0,
        "cmax": 1,
        "colorbar": {"title": {"text": "Phi", "side": "top", "font": charts.FONT}},
    }
    caption = (
        "Bluer cells are symbols that go more strongly with a feature. A digit is the position at "
        "which the link is strongest; a strong cell without one is as strong at any position."
    )
    notes = [f"Only the strongest symbols of the first {len(features)} features are drawn."]
    return Figure("Which symbols go with what", caption, plot, notes if cut else [])


def _squares(cells: Sequence[tuple[int, Association]], symbols: Sequence[int | str]) -> Json:
    """`cells` holds each association with its feature's row."""
    rows, found = zip(*(cell for cell in cells if cell[1].symbol in symbols), strict=True)
    return {
        "x": [symbols.index(one.symbol) for one in found],
        "y": rows,
        "mode": "markers+text",
        "text": [str(one.position or "") if one.strength >= 0.3 else "" for one in found],
        "textfont": {
            "size": 10,
            "color": ["#fff" if one.strength > 0.6 else charts.INK for one in found],
        },
        "hovertext": [f"phi {one.strength:.2f}" for one in found],
        "hoverinfo": "text",
        "marker": {"symbol": "square", "size": 15, "coloraxis": "coloraxis"}
        | {"color": [round(one.strength, 3) for one in found]},
    }
