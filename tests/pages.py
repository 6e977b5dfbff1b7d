"""Sources for reports, and a reader of their tables."""

import base64
import csv
import io
import re

from signalry.records.study_results import (
    HumanGames,
    PartnerResults,
    RoundResults,
    StudyResults,
    SystemResults,
)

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
