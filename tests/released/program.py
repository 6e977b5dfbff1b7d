"""A user's program, written against 74317ca, that uses all of its public surface.

Each part works in an empty folder, and returns what it found.
"""

import pytest

import signalry
from released import playing, settings
from released.reading import lines
from signalry import metrics

MEANINGS = [(a, b) for a in range(3) for b in range(3)] * 2
MESSAGES = [[1 + a, 4 + (b + n // 14) % 3, n % 2, n % 5] for n, (a, b) in enumerate(MEANINGS)]
ANEW = {"resume": False, "overwrite": True, "log": None, "progress": False}


def runs(folder):
    file, path = folder / "run.toml", folder / "run"
    file.write_text('game = "setref"\n[channel]\nvocabulary = 4\nlength = 2\n')
    parts = {"encoder": "Projection", "teacher": "Contrast", "student": "Matcher"}
    agents = {part: f"released.own:{name}" for part, name in parts.items()}
    given = settings.run(world="released.own:Points", agents=agents)
    signalry.train(out=path, config=file, **ANEW, **given)
    run = signalry.Run(path=str(signalry.train(path, resume=True).path))

    where = {"seed": 1, "device": "cpu", "progress": False}
    test = {"game": "concept", "data": None, "checkpoint": "last", **where}
    run.sample(3, folder / "games.jsonl", device="cpu")
    run.sample(n=3, out=folder / "messages.jsonl", format="xferbench", **test)
    page = signalry.report([run], folder / "run.html")
    return {
        "read": [run.config, run.history, run.results, run.corpus],
        "attributes": [run.results.accuracy.unseen, len(run.corpus), run.corpus.messages[0]],
        "evaluate": run.evaluate(test_games=20, messages=30, **test),
        "sample": [lines(folder / "games.jsonl"), lines(folder / "messages.jsonl")],
        "acre": run.acre(steps=2, test_games=20, **where),
        "lexicon": run.lexicon(),
        "interpret": [run.interpret("2 1"), run.interpret(message=[1], device="cpu")],
        "report": page.name,
    }


def studies(folder):
    file, path = folder / "study.toml", folder / "study"
    file.write_text("split_seed = 2\n")
    signalry.learn(out=path, config=file, **ANEW, **settings.STUDY | {"systems": "no-ji,no-ds"})
    study = signalry.Study(path=signalry.learn(path, resume=True).path)
    trials = study.trials(system="no-ds", round=2, role="speaker", purpose="play")
    found = {
        "read": [study.config, study.results, study.evaluate()],
        "trials": [trials, trials[0].simulated],
        "export": signalry.export(source=path, out=folder / "trials.csv", format="csv"),
    }
    for needs_tangrams in ({"games": folder}, {"mauve": True, "mauve_model": str(folder)}):
        with pytest.raises(signalry.SignalryError):
            study.evaluate(**needs_tangrams)

    file.write_text("[live]\ntrials = 5\n")
    where = {"host": "127.0.0.1", "database": None, "config": file, "live": {"test_share": 0}}
    playing.visit(path, lambda web: playing.Player.join(web, "ann").play(), **where)
    # People's boards follow from no seed, so neither does what is learned from them.
    advanced = signalry.advance(study=path, progress=False)
    return found | {
        "advance": [advanced.number, advanced.systems["no-ds"].check.candidate],
        "deploy": signalry.deploy(study=path, system="no-ds", version="seed").systems["no-ds"],
        "forget": signalry.forget(source=path, participant="ann"),
    }


def files(folder):
    file = folder / "language.csv"
    rows = [
        f"{' '.join(map(str, said))},{a},{b},{n // 9}"
        for n, (said, (a, b)) in enumerate(zip(MESSAGES, MEANINGS, strict=True))
    ]
    file.write_text("\n".join(["said,a,b,half", *rows]))
    how = {"message": "said", "meaning": ["a", "b"], "group": "half", "symbols": "numbers"}
    analysis = signalry.analyze(
        source=file,
        **how,
        eos=0,
        keep_tail=True,
        distance={"steps": "hamming", "first": lambda one, other: float(one[0] != other[0])},
        unit="bits",
        weighting="row",
        normalizer="max",
        edit_scale="longer",
        method="pearson",
        max_rows=100,
        resamples=19,
        seed=1,
        progress=False,
    )
    page = signalry.report(sources=file, out=folder / "a.html", title="Nine things", eos=0, **how)
    with pytest.raises(signalry.SignalryError):
        signalry.fetch(name="no such data", progress=False)
    return {"analyze": analysis, "report": "Nine things" in page.read_text()}


def sweeps(folder):
    file = folder / "games.toml"
    file.write_text('[grid]\ngame = ["ref", "concept"]\n')
    crew = {"workers": 1, "ray": None, "runs_per_gpu": 1, "log": None, "progress": False}
    results = signalry.sweep(file=file, out=folder, seeds=[4], dry_run=True, steps=9, **crew)
    return {"runs": results.runs, "failed": results.failed, "row": results.table[0].measure}


def demos(folder):
    """The demo goes on from what is there, so its slow parts are made small beforehand."""
    sizes = {"first_round": 300, "growth": 100, "held_out_trials": 100, "probe_trials": 200}
    small = {"systems": "baseline", "schedule": settings.STUDY["schedule"] | sizes}
    signalry.learn(folder / "study", **settings.STUDY | small)
    given = settings.POINTS
    signalry.train(folder / "ref", game="ref", **given)
    made = signalry.demo(out=folder, overwrite=False, progress=False, **given)
    games = {name: run.results.game for name, run in made.runs.items()}
    return {"runs": games, "study": list(made.study.results.systems)}


def measures(_):
    both = {"messages": MESSAGES, "meanings": MEANINGS, "eos": 0}
    how = {"edit_scale": "none", "method": "pearson", "max_rows": 100, "seed": 1}
    summary = metrics.topsim_summary(**both, distance="euclidean", resamples=19, **how)
    with pytest.raises(metrics.UndefinedError):
        metrics.topsim([[1]] * len(MEANINGS), MEANINGS)
    of_both = (
        metrics.adjusted_mutual_information,
        metrics.bosdis,
        metrics.conditional_entropy,
        metrics.mutual_information,
        metrics.posdis,
        metrics.topsim,
    )
    return {
        "by default": [measure(MESSAGES, MEANINGS) for measure in of_both],
        "entropy": metrics.entropy(rows=MESSAGES, eos=0, unit="bits"),
        "conditional": metrics.conditional_entropy(**both, unit="bits", weighting="row"),
        "mutual": metrics.mutual_information(**both, unit="bits"),
        "adjusted": metrics.adjusted_mutual_information(**both, normalizer="geometric"),
        "disentanglement": [metrics.posdis(**both), metrics.bosdis(**both)],
        "topsim": metrics.topsim(**both, distance="edit", **how),
        "summary": [summary, isinstance(summary, metrics.TopsimSummary)],
        "length": metrics.message_length(messages=MESSAGES, eos=0),
        "use": list(metrics.vocabulary_use(messages=MESSAGES, eos=0).items()),
    }


PARTS = {part.__name__: part for part in (runs, studies, files, sweeps, demos, measures)}
