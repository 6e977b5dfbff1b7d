"""How well a study's last models understand what people said in recorded games."""

from collections import defaultdict

from signalry.records.conventions import RepetitionFigures
from signalry.records.study_results import HumanGames, StudyResults
from signalry.report import charts
from signalry.report.about import listed
from signalry.report.charts import SYSTEMS, Figure, Series
from signalry.report.page import Block
from signalry.report.study_words import rate
from signalry.report.tables import Cell, Table, number, reasons

_TITLE = "Understanding people"


def understanding(results: StudyResults, learned: str) -> tuple[list[Block], list[str]]:
    """The blocks and the findings for each set of games. `learned` says how the systems learned."""
    sets: dict[tuple[str | None, int], dict[str, HumanGames]] = defaultdict(dict)
    for name, system in results.systems.items():
        own = [one for one in (system.human_games, *system.other_games) if one]
        for place, games in enumerate(own):  # two sets may share a name
            sets[games.games, sum(g.games == games.games for g in own[:place])][name] = games
    blocks: list[Block] = []
    findings = []
    for (source, namesakes), tested in sets.items():
        games_name = (source or "recorded games") + f" ({namesakes + 1})" * bool(namesakes)
        title = _TITLE + f": {games_name}" * (len(sets) > 1)
        hears = (
            f"{learned} Each one's last model hears what people said to each other in {games_name}."
        )
        blocks += [*_by_repetition(title, hears, tested), _table(title, hears, tested)]
        figures = {name: rate(one, "first_mention") for name, one in tested.items()}
        figures["the people"] = rate(next(iter(tested.values())), "people_first_mention")
        if known := [f"{n.shown}% for {name}" for name, n in figures.items() if n]:
            findings.append(
                f"Of people's first descriptions of an item in {games_name}, the share that was "
                f"understood is {listed(known)}."
            )
    return blocks, findings


def _table(title: str, hears: str, tested: dict[str, HumanGames]) -> Table:
    people = next(iter(tested.values()))
    rows: list[list[Cell]] = [
        [name, rate(games, "first_mention"), rate(games, "all")]
        + ([rate(games.with_history, "all")] if games.with_history else [])
        for name, games in tested.items()
    ]
    columns, resampled = ["Listener", "First mentions %", "All %"], "trials"
    rows.append(["people", rate(people, "people_first_mention"), rate(people, "people_all")])
    if people.with_history:
        columns, resampled = [*columns[:2], "All, no history %", "All, with history %"], "pairs"
        rows[-1].insert(2, "")
    caption = (
        f"{hears} The last row is the people who listened. In brackets: 95% intervals over "
        f"{resampled}. Left out: {people.timeouts:,} trials that nobody answered, and "
        f"{people.left_out:,} that were excluded, spoken by a model, or of pairs that the study "
        "learned from or validated on."
    )
    notes = reasons([pair for games in tested.values() for pair in games.undefined.items()])
    return Table(title, caption, columns, rows, notes)


def _by_repetition(title: str, hears: str, tested: dict[str, HumanGames]) -> list[Figure]:
    def points(rows: list[RepetitionFigures]) -> charts.Points:
        return [
            (row.repetition, number(row.accuracy, 1, row.intervals.get("accuracy"), scale=100))
            for row in rows
        ]

    heard = {name: one.with_history for name, one in tested.items() if one.with_history}
    if not heard or len(people := next(iter(heard.values())).people_by_repetition) < 2:
        return []
    order = list(dict.fromkeys([*SYSTEMS, *heard, "people"]))
    series = [Series(name, order.index(name), points(h.by_repetition)) for name, h in heard.items()]
    series.append(Series("people", order.index("people"), points(people), dashed=True))
    x = charts.axis("Repetition", dtick=1 + len(people) // 10)
    plot = charts.panels({"": charts.lines(series)}, x, charts.axis("Accuracy (%)"), height=320)
    caption = f"{hears} It has each pair's history. Bars are 95% intervals over pairs."
    return [Figure(f"{title}, by repetition", caption, plot)]
