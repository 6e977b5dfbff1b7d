"""Simulations with a known truth: each interval covers it, and each test seldom errs."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from signalry.analysis.conventions import by_repetition
from signalry.analysis.round_figures import language_figures
from signalry.experiments.people.results import accuracy
from signalry.experiments.studies.summary import rates
from signalry.experiments.sweeps.trends import correlation, trends
from signalry.metrics.intervals import difference, mean_interval, share_interval
from signalry.metrics.labels import UndefinedError
from signalry.records.live import OutcomeCount
from signalry.records.sweep_results import Point, SweepRow
from signalry.records.trial import Trial
from signalry.report.sweep import _mean

ITEMS = ["a", "b", "c", "d"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


def assert_covers(intervals, truth):
    """From 93% to 98%, give or take two standard errors of the simulation itself."""
    noise = 2 * (0.95 * 0.05 / len(intervals)) ** 0.5
    assert 0.93 - noise <= coverage(intervals, truth) <= 0.98 + noise


def skills(rng, mean, spread, size):
    """Players' true accuracies, with this mean and standard deviation."""
    weight = mean * (1 - mean) / spread**2 - 1
    return rng.beta(mean * weight, (1 - mean) * weight, size)


def trial(pair, *, right=True, message="", target=0, repetition=1):
    boards = {"speaker_board": ITEMS, "listener_board": ITEMS}
    places = {"speaker_targets": [target], "listener_targets": [target], "picks": [target]}
    game = {"speaker": "x", "listener": "y", "pair": pair, "repetition": repetition}
    outcome = "success" if right else "failure"
    return Trial(message=message, outcome=outcome, **boards, **places, **game)


def test_independent_trials_have_wilsons_interval():
    for won, count in ((0, 3), (7, 12), (19, 20), (20, 20), (480, 1000)):
        theirs = binomtest(won, count).proportion_ci(method="wilson")
        ours = share_interval([(1, 1)] * won + [(0, 1)] * (count - won))
        assert ours == pytest.approx(tuple(theirs))

    def interval(right, trials):
        found = rates({"all": [trial(None, right=n < right) for n in range(trials)]})
        return found["intervals"]["all"]

    assert interval(19, 20) == pytest.approx((0.7639, 0.9911), abs=1e-4)
    assert interval(20, 20) == pytest.approx((0.8389, 1), abs=1e-4)
    intervals = np.array([interval(right, 40) for right in range(41)])
    truths = np.linspace(0.05, 0.95, 91)[:, None]
    holds = (intervals[:, 0] <= truths) & (truths <= intervals[:, 1])
    exact = (binom.pmf(np.arange(41), 40, truths) * holds).sum(1)
    assert exact.min() > 0.92
    assert exact.mean() == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("players", [3, 5, 10, 30])
def test_the_interval_over_players_covers_their_mean(rng, players):
    for (mean, spread), (fewest, most) in product(
        [(0.5, 0.02), (0.7, 0.15), (0.85, 0.08)], [(40, 40), (5, 60)]
    ):
        trials = rng.integers(fewest, most + 1, (300, players))
        right = rng.binomial(trials, skills(rng, mean, spread, trials.shape))
        samples = np.stack([right, trials], axis=2).tolist()
        assert_covers([share_interval(list(map(tuple, one))) for one in samples], mean)


@pytest.mark.parametrize("players", [3, 10, 100])
def test_a_further_success_never_lowers_the_interval_over_players(players):
    lows = [share_interval([(20, 20)] * (players - 1) + [(n, 20)])[0] for n in range(15, 21)]
    assert lows == sorted(lows)
    assert lows[-1] < 1


@pytest.mark.parametrize("interval", [share_interval, mean_interval])
@pytest.mark.parametrize("players", [0, 1, 2])
def test_fewer_than_three_players_have_no_interval(interval, players):
    with pytest.raises(UndefinedError, match="needs 3"):
        interval([(10, 20), (15, 20)][:players])


def test_studies_and_live_play_count_players_and_not_their_trials(rng):
    of_studies, of_people = [], []
    for _ in range(150):
        right = rng.binomial(20, skills(rng, 0.7, 0.2, 5)).tolist()
        trials = [trial(f"p{p}", right=n < k) for p, k in enumerate(right) for n in range(20)]
        of_studies.append(rates({"all": trials})["intervals"]["all"])
        counts = [
            OutcomeCount("full", 1, "speaker", None, f"p{p}", outcome, n, None)
            for p, k in enumerate(right)
            for outcome, n in (("success", k), ("failure", 20 - k))
        ]
        of_people.append(accuracy(counts)["interval"])
    assert_covers(of_studies, 0.7)
    assert np.array(of_people) == pytest.approx(np.array(of_studies))
    assert (rates({"all": trials[:40]})["intervals"], accuracy(counts[:4])["interval"]) == (
        {},
        None,
    )


@pytest.mark.parametrize("trials", [20, 200])
def test_the_interval_by_picture_covers_the_mean_of_partial_scores(rng, trials):
    scores = rng.binomial(10, skills(rng, 0.85, 0.12, (300, trials))) / 10
    assert_covers([share_interval([(s, 1) for s in one]) for one in scores.tolist()], 0.85)


def talk(rng, pairs, repetitions=1):
    """Each pair has its own skill, its own wordiness, and its own taste among 40 words."""
    trials, names = [], np.array([f"w{n}" for n in range(40)])
    for pair, skill in enumerate(skills(rng, 0.7, 0.15, pairs)):
        shape = repetitions, len(ITEMS)
        lengths, right = 1 + rng.poisson(rng.gamma(6, 0.5), shape), rng.random(shape) < skill
        said = iter(rng.choice(names[rng.zipf(1.3, 10) % 40], lengths.sum()).tolist())
        for (repetition, target), length in np.ndenumerate(lengths):
            message = " ".join(next(said) for _ in range(length))
            move = {"target": target, "repetition": repetition + 1}
            trials.append(
                trial(f"p{pair}", right=right[repetition, target], message=message, **move)
            )
    return trials


@pytest.mark.parametrize("pairs", [4, 12])
def test_the_intervals_of_repeated_games_cover_the_figures_of_all_pairs(rng, pairs):
    rows = [by_repetition(talk(rng, pairs, 2))[1] for _ in range(120)]
    for name in ("accuracy", "words", "novelty", "likeness_within", "likeness_between"):
        truth = np.mean([getattr(row, name) for row in rows])
        assert_covers([row.intervals[name] for row in rows], truth)


@pytest.mark.parametrize("by_pair", [False, True])
def test_the_intervals_of_a_rounds_language_cover_its_expected_figures(rng, by_pair):
    def said():
        """Words follow Zipf's law. A pair keeps to its length, and to its names."""
        names = [" ".join(map(str, rng.zipf(1.5, 1 + rng.poisson(2)))) for _ in range(60)]
        if by_pair:
            return [trial(f"p{n % 12}", message=names[n % 12]) for n in range(60)]
        return [trial(None, message=name) for name in names]

    items = [str(n // 4) for n in range(60)]
    rounds = [language_figures(said(), items, {"1", "2", "3"}) for _ in range(120)]
    for name in ("length", "vocabulary", "new_words", "snd"):
        truth = np.mean([one[name] for one in rounds])
        assert_covers([one["intervals"][name] for one in rounds], truth)


@pytest.mark.parametrize(("seeds", "paired"), [(2, True), (5, True), (4, False)])
def test_a_difference_over_seeds_covers_the_truth_and_its_p_agrees(rng, seeds, paired):
    found = []
    for _ in range(200):
        shared = rng.normal(0, 3, seeds) * paired
        a, b = shared + rng.normal(0, 1, seeds), shared + rng.normal(0, 2, seeds)
        found.append(difference("x", dict(enumerate(a)), dict(enumerate(b, 0 if paired else 50))))
    assert_covers([one.interval for one in found], 0)
    assert all((one.p < 0.05) != (one.interval[0] <= 0 <= one.interval[1]) for one in found)


def test_a_reports_mean_over_seeds_covers_the_truth(rng):
    assert_covers([_mean("ami", one).interval for one in rng.normal(0.5, 0.1, (300, 5))], 0.5)


@pytest.mark.parametrize(("levels", "seeds"), [(5, 1), (2, 4), (2, 5), (4, 5)])
@pytest.mark.parametrize("seed_effect", [0, 1])
def test_a_trend_is_seldom_found_where_there_is_none(rng, levels, seeds, seed_effect):
    about = {"measure": "x", "n": seeds, "planned": seeds, "mean": 0, "sd": 1, "undefined": None}
    ps = []
    for _ in range(150):
        values = rng.normal(size=(levels, seeds)) + seed_effect * rng.normal(size=seeds)
        table = [SweepRow(condition={"a": a}, values=v, **about) for a, v in enumerate(values)]
        ps.append(trends(table, ["a"])[0].p)
    assert np.mean(np.array(ps) < 0.05) <= 0.085  # 5%, and two standard errors


@pytest.mark.parametrize(("worlds", "runs"), [(1, 10), (5, 3), (10, 5)])
@pytest.mark.parametrize("pearson", [0, 0.8])
def test_a_correlations_interval_covers_spearmans_rho(rng, worlds, runs, pearson):
    found = []
    for _ in range(200):
        drawn = rng.multivariate_normal([0, 0], [[1, pearson], [pearson, 1]], (worlds, runs))
        points = [
            Point(world={"values": world}, x=x + 9 * world, y=y + 9 * world)
            for world, own in enumerate(drawn.tolist())
            for x, y in own
        ]
        found.append(correlation("x", "y", points, within_worlds=True).interval)
    # The mean of rho over worlds of so many runs (Moran, 1948).
    truth = 6 / np.pi / (runs + 1) * (np.arcsin(pearson) + (runs - 2) * np.arcsin(pearson / 2))
    assert_covers(list(filter(None, found)), truth)
