"""Results as tables in the terminal."""

from collections import Counter, defaultdict

from rich import box
from rich.console import Console
from rich.table import Table

from signalry import Run
from signalry.experiments.runs.published import TABLE_1
from signalry.records.analysis import BETWEEN, Display
from signalry.records.comparison import Difference, p_text
from signalry.records.evaluation import CHOSEN_BY_UNSEEN, CrossPlay, Evaluation

UNLIMITED = 10_000  # a width at which rich cuts no figure short to fit the terminal
_EXAMPLE_CONCEPTS = 3
_EXAMPLE_MESSAGES = 3


def show_evaluation(result: Evaluation, *, json: bool) -> None:
    if json:
        print(result.model_dump_json(indent=2))
        return
    heading, rows = (
        "Concept type",
        [*result.accuracy_by_type.items(), ("all types", result.accuracy)],
    )
    if result.exact_accuracy and result.accuracy_by_attribute:
        heading, rows = "Attribute", list(result.accuracy_by_attribute.items())
        rows += [("mean over attributes", result.accuracy), ("exact", result.exact_accuracy)]
    accuracy = new_table(heading, "Seen %", "Unseen %", "All %")
    for name, row in rows:
        accuracy.add_row(name, *map(percent, (row.seen, row.unseen, row.all)))
    language = new_table("Measure", "Value")
    language.add_row("H(M|C), nats", figure(result.entropy))
    language.add_row("AMI", figure(result.ami))
    for title, values in (("Topsim between", result.topsim_between), ("Topsim on", result.topsim)):
        for name, value in values.items():
            count = f"{result.topsim_meanings[name]:,} " if name in result.topsim_meanings else ""
            language.add_row(f"{title} {count}unseen, {name}", figure(value))
    show_table(f"Accuracy in {result.games:,} {result.game} games", accuracy)
    if result.cross_play:
        _show_cross_play(result.cross_play)
    show_table(f"Language in {result.messages:,} messages", language)
    if any(value is not None for value in result.topsim_between.values()):
        print(BETWEEN)
    if result.chosen_by == "seen and unseen":
        print(CHOSEN_BY_UNSEEN)
    for reason in dict.fromkeys(result.undefined.values()):
        print(f"- is undefined: {reason}.")


def _show_cross_play(played: CrossPlay) -> None:
    table = new_table("Teacher", *(f"Student {n + 1}" for n in range(len(played.accuracy[0]))))
    for number, row in enumerate(played.accuracy, 1):
        table.add_row(str(number), *(percent(cell.all) for cell in row))
    title = (
        f"Accuracy of all pairs, %, in {played.games:,} games each; other figures are pair 1, 1's"
    )
    show_table(title, table, width=UNLIMITED)


def show_demo(runs: dict[str, Run]) -> None:
    table = new_table("Game", "Seen %", "Unseen %", "H(M|C)", "AMI", "Topsim between")
    for game, run in runs.items():
        result = run.results
        ours = [percent(result.accuracy.seen), percent(result.accuracy.unseen)]
        ours += [figure(result.entropy), figure(result.ami)]
        theirs = TABLE_1[run.config["world"], game]
        cells = (f"{one} ({mean:g})" for one, (mean, _) in zip(ours, theirs, strict=True))
        table.add_row(game, *cells, " / ".join(map(figure, result.topsim_between.values())))
    show_table("ShapeWorld, one seed. In brackets: Mu & Goodman 2021, Table 1", table)
    print(
        "Lower H(M|C) and higher AMI mean that a concept is named more consistently.\n"
        "Topsim between (edit / Hausdorff) says whether similar unseen concepts sound alike.\n"
    )
    show_table("What each teacher says most often", _examples(runs))


def _examples(runs: dict[str, Run]) -> Table:
    said: dict[str, dict[str, Counter[tuple[int, ...]]]] = defaultdict(dict)
    for game, run in runs.items():
        corpus = run.corpus
        for concept, message in zip(corpus.concepts, corpus.messages, strict=True):
            said[concept].setdefault(game, Counter())[message] += 1
    shared = [concept for concept in said if len(said[concept]) == len(runs)]
    # The paper's own example comes first, then its neighbours.
    shared.sort(key=lambda name: (not name.endswith("triangle"), not name.startswith("red"), name))
    table = new_table("Concept", *runs)
    for concept in shared[:_EXAMPLE_CONCEPTS]:
        table.add_row(concept, *map(_commonest, said[concept].values()))
        table.add_section()
    return table


def _commonest(counts: Counter[tuple[int, ...]]) -> str:
    return "\n".join(
        f"{'-'.join(map(str, message)) or '(empty)'} {count / counts.total():4.0%}"
        for message, count in counts.most_common(_EXAMPLE_MESSAGES)
    )


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def formatted(value: float | None, display: Display) -> str:
    return "-" if value is None else f"{value:z,{display.format}}".removesuffix("%")


def difference_cell(row: Difference, display: Display) -> str:
    if row.difference is None or row.interval is None or row.p is None:
        return formatted(row.difference, display) + " [-]" * (row.difference is not None)
    low, high = (formatted(end, display) for end in row.interval)
    return f"{formatted(row.difference, display)} [{low}, {high}] ({p_text(row.p)})"


def new_table(first: str, *others: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in others:
        table.add_column(name, justify="right")
    return table


def show_table(title: str, table: Table, *, width: int | None = None) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    console.print(title, style="bold")
    console.print(table)
