"""Figures as Plotly's JSON, in one style that suits a printed page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, ClassVar

from signalry.report.tables import Number, short

Json = dict[str, Any]
Points = Sequence[tuple[float | str, Number | None]]

INK, GRID = "#1f2328", "#e6e8eb"  # panels.js swaps these two for the dark theme
FONT = {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK}
# The first seven are Okabe and Ito's, which people with any common colour blindness can tell
# apart. Each colour also has a marker of its own.
_STYLES = (
    *(("#0072b2", "circle"), ("#e69f00", "square"), ("#009e73", "diamond")),
    *(("#cc79a7", "triangle-up"), ("#555555", "x"), ("#56b4e9", "triangle-down")),
    *(("#d55e00", "star"), ("#6a3d9a", "cross"), ("#999933", "pentagon")),
    *(("#882255", "hourglass"), ("#7ac74f", "bowtie"), ("#8c5a2b", "triangle-left")),
)
MAX_LINES = len(_STYLES)  # in one panel
_AXIS = {"showline": True, "linecolor": INK, "ticks": "outside", "ticklen": 4, "zeroline": False}


@dataclass
class Figure:
    kind: ClassVar[str] = "figure"
    title: str
    caption: str
    plot: Json
    notes: list[str] = field(default_factory=list)
    folded: bool = False  # shown only when the reader opens it


@dataclass(frozen=True)
class Series:
    name: str
    style: int  # the same in every figure, for the same game or system
    points: Points
    dashed: bool = False


def label(words: object) -> str:
    """Plotly reads tags in its labels, so users' text must be escaped."""
    return escape(short(words), quote=False)


def colour(style: int, opacity: float = 1) -> str:
    red, green, blue = bytes.fromhex(_STYLES[style % MAX_LINES][0][1:])
    return f"rgba({red},{green},{blue},{opacity})"


def panels(
    traces: dict[str, list[Json]], x: Json, y: Json, *, height: int = 300, shared: bool = True
) -> Json:
    """Titled panels over one legend. `shared` gives them one vertical axis.

    The page arranges them to suit its width. `height` is that of one row of them.
    """
    layout: Json = {"font": FONT, "legend": {}}
    data, named = [], set()
    for place, own in enumerate(traces.values()):
        suffix = str(place + 1) if place else ""
        common = _AXIS | {"gridcolor": GRID, "tickcolor": INK}
        follows = {"matches": "y"} if place and shared else {}
        layout[f"xaxis{suffix}"] = common | {"anchor": f"y{suffix}", "showgrid": False} | x
        layout[f"yaxis{suffix}"] = common | {"anchor": f"x{suffix}"} | y | follows
        for trace in own:
            placed = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": False}
            if name := trace.get("name"):
                placed["showlegend"] = name not in named
                named.add(name)
            data.append(trace | placed)
    sizes = {"panels": list(map(label, traces)), "height": height, "shared": shared}
    return {"data": data, "layout": layout} | sizes


def name_partners(plot: Json, words: str) -> None:
    """Above the legend, so that it stays with a figure that is exported without its caption."""
    plot["layout"]["legend"]["title"] = {"text": label(words), "font": FONT, "side": "top center"}


def axis(title: str, **others: Any) -> Json:
    return {"title": {"text": title, "standoff": 8, "font": FONT}, **others}


def lines(series: Sequence[Series], *, band: bool = False) -> list[Json]:
    """Spread is a shaded band, or else a bar at each point."""
    traces = []
    for one in filter(_defined, series):
        trace: Json = _points(one, "x", "y") | {"mode": "lines+markers", "hoverinfo": "y+name"}
        if band:
            del trace["error_y"]
            known = [(x, y.bounds) for x, y in one.points if y and y.bounds]
            outline = [(x, low) for x, (low, _) in known] + [(x, b[1]) for x, b in known[::-1]]
            traces.append(
                {"x": [x for x, _ in outline], "y": [y for _, y in outline], "mode": "none"}
                | {"fill": "toself", "fillcolor": colour(one.style, 0.16), "hoverinfo": "skip"}
                | {"legendgroup": trace["legendgroup"]}
            )
            trace["marker"] |= {"size": 6, "maxdisplayed": 12}
        traces.append(trace)
    return traces


def dots(series: Sequence[Series], rows: Sequence[str]) -> list[Json]:
    """A dot for each series beside each of `rows`, to go with `row_axis`."""
    traces = []
    for place, one in enumerate(series):
        if _defined(one):
            shift = 0.7 * ((place + 0.5) / len(series) - 0.5)
            heights = [rows.index(str(row)) + shift for row, _ in one.points]
            traces.append(
                _points(one, "y", "x") | {"y": heights, "mode": "markers", "hoverinfo": "x+name"}
            )
    return traces


def row_axis(rows: Sequence[str]) -> Json:
    return {
        "tickvals": list(range(len(rows))),
        "ticktext": list(map(label, rows)),
        "range": [len(rows) - 0.5, -0.5],
        "showgrid": False,
    }


def _defined(series: Series) -> bool:
    return any(value for _, value in series.points)


def _points(series: Series, along: str, across: str) -> Json:
    values = [value for _, value in series.points]
    reach = [
        (v.value - v.bounds[0], v.bounds[1] - v.value) if v and v.bounds else None for v in values
    ]
    bars = {"visible": any(reach), "symmetric": False, "thickness": 1.2, "width": 3}
    return {
        "name": label(series.name),
        "legendgroup": str(series.style),
        "legendrank": series.style,
        along: [place for place, _ in series.points],
        across: [value and value.value for value in values],
        f"error_{across}": bars
        | {"arrayminus": [r and r[0] for r in reach], "array": [r and r[1] for r in reach]},
        "line": {"color": colour(series.style), "width": 2}
        | ({"dash": "dash"} if series.dashed else {}),
        "marker": {
            "color": colour(series.style),
            "symbol": _STYLES[series.style % MAX_LINES][1],
            "size": 8,
        },
    }
