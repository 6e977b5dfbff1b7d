"""Figures as Plotly's JSON, in one style that suits a printed page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, ClassVar

from signalry.report.tables import Number

Json = dict[str, Any]

WIDTH = 900
INK, GRID = "#1f2328", "#e6e8eb"
FONT = {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK}
# Okabe and Ito's, which people with any common colour blindness can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#555555", "#56b4e9", "#d55e00")
_MARKERS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star", "cross")
_LONGEST = 40  # characters in a label
_AXIS = {"showline": True, "linecolor": INK, "ticks": "outside", "ticklen": 4, "zeroline": False}


@dataclass
class Figure:
    kind: ClassVar[str] = "figure"
    title: str
    caption: str
    plot: Json
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Series:
    name: str
    style: int  # the same in every figure, for the same game or system
    points: Sequence[tuple[float | str, Number | None]]
    dashed: bool = False
    longest: int = _LONGEST


def short(words: object, longest: int = _LONGEST) -> str:
    return whole if len(whole := str(words)) <= longest else whole[: longest - 3] + "..."


def label(words: object, longest: int = _LONGEST) -> str:
    """Plotly reads tags in its labels, so users' text must be escaped."""
    return escape(short(words, longest), quote=False)


def colour(style: int, opacity: float = 1) -> str:
    red, green, blue = bytes.fromhex(_COLOURS[style % len(_COLOURS)][1:])
    return f"rgba({red},{green},{blue},{opacity})"


def panels(
    traces: dict[str, list[Json]], x: Json, y: Json, *, height: int = 300, shared: bool = True
) -> Json:
    """Titled panels side by side under one legend. `shared` gives them one vertical axis."""
    layout: Json = {
        "width": WIDTH,
        "height": height,
        "font": FONT,
        "margin": {"l": 56, "r": 12, "t": 30, "b": 48},
        "legend": {"orientation": "h", "x": 0.5, "xanchor": "center", "yref": "container", "y": 0}
        | {"tracegroupgap": 0},
        "showlegend": True,
        "dragmode": False,
        "annotations": [],
    }
    data, named = [], set()
    gap = 0.03 if shared else 0.065
    step = (1 + gap) / len(traces)
    for place, (title, own) in enumerate(traces.items()):
        suffix = str(place + 1) if place else ""
        left, right = place * step, min(1, (place + 1) * step - gap)
        follows = {"matches": "y", "showticklabels": False, "title": {}} if place and shared else {}
        common = _AXIS | {"gridcolor": GRID, "automargin": True}
        horizontal = {"domain": [left, right], "anchor": f"y{suffix}", "showgrid": False}
        layout[f"xaxis{suffix}"] = common | horizontal | x
        layout[f"yaxis{suffix}"] = common | {"anchor": f"x{suffix}"} | y | follows
        layout["annotations"].append(
            {"text": f"<b>{label(title)}</b>", "x": (left + right) / 2, "y": 1, "showarrow": False}
            | {"xref": "paper", "yref": "paper", "xanchor": "center", "yanchor": "bottom"}
        )
        for trace in own:
            placed = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": False}
            if name := trace.get("name"):
                placed["showlegend"] = name not in named
                named.add(name)
            data.append(trace | placed)
    layout["height"] += sum(len(name) + 8 for name in named) // 110 * 20  # more lines of legend
    return {"data": data, "layout": layout}


def name_partners(plot: Json, words: str) -> None:
    """Above the legend, because an exported figure has no caption."""
    title = {"text": escape(words, quote=False), "font": FONT, "side": "top center"}
    plot["layout"]["legend"]["title"] = title
    plot["layout"]["height"] += 20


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
        "name": label(series.name, series.longest),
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
            "symbol": _MARKERS[series.style % len(_MARKERS)],
            "size": 8,
        },
    }
