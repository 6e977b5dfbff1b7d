"""Sources for reports, and a reader of their tables."""

import base64
import csv
import io
import json
import re
from html import unescape
from itertools import product
from random import Random
from statistics import stdev

from signalry.experiments.sweeps.trends import trends
from signalry.records.study_results import (
    HumanGames,
    PartnerResults,
    RoundResults,
    StudyResults,
    SystemResults,
)
from signalry.records.sweep_results import SweepResults, SweepRow, write_sweep

MARKUP = ["<img/src=x/onerror=alert(1)>", "</script><b>bold</b>", "=1+1", "\\input{x}&_%", "&lt;"]


def write_markup(path):
    """A corpus whose messages, meanings and groups all look like markup or formulas."""
    with path.open("w", newline="") as file:
        rows = [[f"{word} ok", word, MARKUP[n % 2]] for n in range(6) for word in MARKUP]
        csv.writer(file).writerows([["message", "meaning", "part"], *rows])
    return path


def tables(page):
    """Each table's CSV export, by name, as a list of dicts."""
    links = re.findall(r'download="([^"]+)\.csv" href="[^,]+,([^"]+)"', page.read_text("utf-8"))
    texts = {name: base64.b64decode(data).decode("utf-8-sig") for name, data in links}
    return {name: list(csv.DictReader(io.StringIO(text))) for name, text in texts.items()}


LONG = "participants who learned the language of a large group, and were tested after "
GROUPS = [f"{LONG}{days} days" for days in range(1, 9)]


def summary(page):
    """The text that opens the page."""
    found = page.read_text("utf-8").partition("<header>")[2].partition('<section id="section-1"')
    return " ".join(unescape(re.sub("<[^>]+>", " ", found[0])).split())


def plots(page):
    """Each chart's data, by name."""
    figure = r'<figure class="(?:figure|trees)" data-name="([^"]+)">.*?json">(.*?)</script>'
    return {
        name: json.loads(data) for name, data in re.findall(figure, page.read_text("utf-8"), re.S)
    }


def write_words(path):
    """One-word messages in Greek, IPA and Chinese, in eight groups with long, similar names."""
    words = {"κύκλος": "λέξη", "ʃəp": "ðəŋ", "三角形": "红色"}
    rows = [[words[m] + "ab"[n % 3 == 0], m, g] for g in GROUPS for m in words for n in range(6)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["message", "meaning", "part"], *rows])
    return path


def write_invented_sweep(path, command, grid, measures, seeds=3):
    """Every measure rises with the grid's first setting, and holds some noise."""
    rng, table = Random(0), []
    for levels, measure in product(product(*grid.values()), measures):
        rank = next(iter(grid.values())).index(levels[0])
        values = [0.3 + 0.05 * rank + 0.04 * rng.random() for _ in range(seeds)]
        row = {"n": seeds, "planned": seeds, "mean": sum(values) / seeds}
        row["sd"] = stdev(values) if seeds > 1 else None
        condition = dict(zip(grid, levels, strict=True))
        table.append(
            SweepRow(condition=condition, measure=measure, values=values, undefined=None, **row)
        )
    varied = [key for key in grid if key not in ("system", "round")]
    partner = "simulated" if command == "learn" else None
    about = {"name": "grid", "command": command, "settings": {}, "partner": partner, "runs": []}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_sweep(path, SweepResults(table=table, trends=trends(table, varied), **about))
    return path


def write_sweep_of_studies(path):
    systems = ["full", "no-ji", "no-ds", "baseline"]
    grid = {"board": [4, 8, 12], "system": systems, "round": [1, 2, 3, 4]}
    return write_invented_sweep(path, "learn", grid, ["comprehension", "generation"])


def invented_study():
    def figures(number, gain):
        accuracy = 0.2 + gain * number
        rates = dict.fromkeys(["comprehension", "generation", "fresh_comprehension"], accuracy)
        return RoundResults(
            round=number,
            learned_from=104 + 500 * (number - 1),
            **rates,
            intervals=dict.fromkeys(rates, (accuracy - 0.02, accuracy + 0.03)),
            trials=dict.fromkeys(rates, 250),
            **dict.fromkeys(["listening_lambda", "speaking_lambda", "mauve"]),
            held_out_comprehension=0.3,
            held_out_generation=0.3,
            length=2.5,
            vocabulary=100 - number,
            new_words=10,
            snd=0.4,
            undefined={"mauve": "it was not asked for"},
        )

    people = HumanGames(
        first_mention=0.3, all=0.35, people_first_mention=0.8, people_all=0.9, timeouts=2
    )
    return StudyResults(
        world="tangrams",
        agent="compact",
        partner="simulated",
        partners=PartnerResults(success=0.5),
        systems={
            "baseline": SystemResults(rounds=[figures(n, 0.05) for n in (1, 2, 3)]),
            "full": SystemResults(rounds=[figures(n, 0.1) for n in (1, 2, 3)], human_games=people),
            "control": SystemResults(rounds=[figures(3, 0.03)]),
        },
    )
