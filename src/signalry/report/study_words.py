"""What a report says of a study: whom its systems learned from, and what was found."""

from collections.abc import Iterator

from signalry.records.study_results import HUMAN, RECORDED, StudyResults
from signalry.report.about import counted, listed
from signalry.report.tables.studies import rate, tests_on_people

SYSTEMS_IN_WORDS = (
    "The full system couples comprehension and generation; no-ds lacks data sharing, no-ji joint "
    "inference, and baseline both."
)


def partners(results: StudyResults) -> str:
    if results.partner == RECORDED:
        return "recorded speakers and a simulated listener"
    return f"{results.partner} partners"


def training_history(results: StudyResults, before: StudyResults | None) -> str:
    """Whom the systems learned from. `before` holds any rounds that came before these."""
    if results.partner != HUMAN:
        return f"The systems learned with {partners(results)}."
    start = f"with {partners(before)}" if before else "from their seed trials alone"
    retrained = [
        row.round
        for system in results.systems.values()
        for row in system.rounds
        if row.learned_from > system.rounds[0].learned_from
    ]
    since = "No model that played here had learned from these people."
    if retrained:
        since = f"From round {min(retrained)}, they had also learned from these people."
    return f"Before people played them, the systems had learned {start}. {since}"


def findings(results: StudyResults, before: StudyResults | None, game: str) -> list[str]:
    """What was run, and what was found. `game` says what the game is."""
    played = [(name, row) for name, row in results.rows if any(row.trials.values())]
    rounds = sorted({row.round for _, row in played})
    if not rounds:
        return [f"No system has played with {partners(results)} yet. {game}"]
    names = list(dict.fromkeys(name for name, _ in played))
    setting = (
        f"{counted(len(names), 'system')} ({listed(names)}) played {counted(len(rounds), 'round')} "
        f"with {partners(results)} (world: {results.world}; agent: {results.agent}). "
        f"{game} {training_history(results, before)}"
    )
    if len(names) > 1:
        setting += f" {SYSTEMS_IN_WORDS}"
    sentences = []
    speaker = "speaker" + " to the simulated listener" * (results.partner == RECORDED)
    for key, role in (("comprehension", "listener"), ("generation", speaker)):
        known = [(name, row, found) for name, row in played if (found := rate(row, key))]
        if not known:
            continue
        last = max(row.round for _, row, _ in known)
        latest = sorted((k for k in known if k[1].round == last), key=lambda k: -k[2].value)
        (name, row, figure), *others = latest
        text = f"As {role} in round {last}, {name} succeeded in {figure.shown}% of "
        text += counted(row.trials[key], "trial")
        if figure.interval:
            text += " (95% interval {:.1f} to {:.1f})".format(*figure.interval)
        _, first, began = next(one for one in known if one[0] == name)
        text += f", against {began.shown}% in round {first.round}" * (first.round < last)
        if others:
            text += "; " + listed(f"{other} reached {found.shown}%" for other, _, found in others)
        sentences.append(text + ".")
    return [setting, " ".join(sentences), *_understood(results)]


def _understood(results: StudyResults) -> Iterator[str]:
    for games, tested in tests_on_people(results).items():
        figures = {name: rate(one, "first_mention") for name, one in tested.items()}
        figures["the people"] = rate(next(iter(tested.values())), "people_first_mention")
        if known := [f"{found.shown}% for {name}" for name, found in figures.items() if found]:
            yield (
                f"Of people's first descriptions of an item in {games}, the share that was "
                f"understood is {listed(known)}."
            )


def introduction(results: StudyResults) -> str:
    text = (
        f"The {results.agent} agent plays with {partners(results)}, and is retrained on its "
        f"successes and failures after each round. {SYSTEMS_IN_WORDS}"
    )
    if results.partner == RECORDED:
        text += (
            " A system hears what people really said, with each pair's history. They cannot answer "
            "it, so it speaks to a simulated listener that was fitted to other pairs."
        )
    if "control" in results.systems:
        text += " Control is the first round's full system, deployed again later."
    return text
