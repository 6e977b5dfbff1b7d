import csv
from itertools import combinations, groupby, permutations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance as spatial

from signalry import SignalryError
from signalry.metrics import distances, histogram, topography, topsim, topsim_summary
from signalry.metrics.labels import code
from signalry.metrics.resampling import Sample

SCALES = {"mean": lambda a, b: (a + b) / 2, "longer": max, "none": lambda a, b: 1}
CORRELATIONS = {"spearman": stats.spearmanr, "pearson": stats.pearsonr}


def edit(a, b, scale="mean"):
    costs = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        before, costs = costs, [i]
        for j, y in enumerate(b):
            costs.append(min(costs[j] + 1, before[j + 1] + 1, before[j] + (x != y)))
    return costs[-1] and costs[-1] / SCALES[scale](len(a), len(b))


def hamming(a, b):
    return sum(x != y for x, y in zip(a, b, strict=True))


def hausdorff(a, b):
    return max(min(hamming(x, y) for y in to) for of, to in ((a, b), (b, a)) for x in of)


def slow_topsim(rows, between=hamming, scale="mean", method="spearman", pairs=None):
    pairs = combinations(rows, 2) if pairs is None else pairs
    both = [(edit(a, b, scale), round(between(x, y), 11)) for (a, x), (b, y) in pairs]
    return CORRELATIONS[method](*zip(*both, strict=True)).statistic


def noisy_language(size, seed=0, noise=0.4):
    rng = np.random.default_rng(seed)
    meanings = rng.integers(4, size=(size, 3))
    wrong = rng.random(meanings.shape) < noise
    return np.where(wrong, rng.integers(4, size=meanings.shape), meanings), meanings


KINDS = {
    "hamming": ("hamming", hamming, lambda r: r.integers(3, size=3)),
    "grid": ("euclidean", spatial.euclidean, lambda r: r.integers(-3, 4, size=2)),
    "tenths": ("euclidean", spatial.euclidean, lambda r: r.integers(9, size=2) / 10),
    "continuous": ("euclidean", spatial.euclidean, lambda r: r.normal(size=3)),
    "cosine": ("cosine", spatial.cosine, lambda r: r.integers(1, 4, size=3)),
    "edit": ("edit", edit, lambda r: r.integers(3, size=r.integers(4))),
    "hausdorff": ("hausdorff", hausdorff, lambda r: r.integers(3, size=(r.integers(1, 4), 3))),
    "own": (spatial.cityblock, spatial.cityblock, lambda r: r.normal(size=2)),
    "matrix": (abs(np.arange(9) - np.c_[:9]), lambda a, b: abs(a - b), lambda r: r.integers(9)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("path", ["tabled", "tiled", "sorted on disk"])
@pytest.mark.parametrize(
    ("scale", "method"), [("mean", "spearman"), ("longer", "pearson"), ("none", "spearman")]
)
def test_topsim_equals_the_correlation_over_every_pair(monkeypatch, kind, path, scale, method):
    if path != "tabled":
        monkeypatch.setattr(distances, "_MOST_TABLED", 0)
        monkeypatch.setattr(histogram, "_TILE", 7)
    if path == "sorted on disk":
        for name, value in {
            "_MOST_DENSE_CELLS": 0,
            "_CELLS_PER_BAND": 40,
            "_INDEX_STEP": 4,
        }.items():
            monkeypatch.setattr(histogram, name, value)
    ours, plain, draw = KINDS[kind]
    rng = np.random.default_rng(len(kind + path + scale))
    rows = [(rng.integers(3, size=rng.integers(5)).tolist(), draw(rng)) for _ in range(26)]
    rows += rows[:4] * 2
    value = topsim(*zip(*rows, strict=True), distance=ours, edit_scale=scale, method=method)
    assert value == pytest.approx(slow_topsim(rows, plain, scale, method), abs=1e-8)


@pytest.mark.parametrize("longest", [10, 11, 130, 300])
def test_messages_may_be_long_and_their_symbols_many(longest):
    rng = np.random.default_rng(longest)
    lengths = [0, 1, 2, 5, longest - 1, longest]
    rows = [(rng.integers(longest, size=n).tolist(), rng.integers(2, size=4)) for n in lengths]
    assert topsim(*zip(*rows, strict=True)) == pytest.approx(slow_topsim(rows))


def test_past_the_limit_it_samples_with_the_seed_and_says_so():
    columns = noisy_language(1500)
    with pytest.warns(UserWarning, match="sample of 300 rows"):
        first, again, other = [topsim(*columns, max_rows=300, seed=seed) for seed in (1, 1, 2)]
    assert first == again != other
    assert first == pytest.approx(topsim(*columns), abs=0.06)
    summary = topsim_summary(*columns, max_rows=300, resamples=0)
    assert (summary.rows, summary.exact) == (300, False)


def test_repeated_rows_do_not_count_towards_the_limit():
    messages, meanings = (np.tile(column, (5000, 1)) for column in noisy_language(20))
    summary = topsim_summary(messages, meanings, max_rows=20, resamples=0)
    assert (summary.rows, summary.exact) == (100_000, True)


@pytest.mark.parametrize("method", CORRELATIONS)
def test_a_bootstrap_draw_is_the_topsim_of_its_rows(method):
    messages, meanings = noisy_language(15)
    said, meant = code(messages), code(meanings)
    between = (
        distances.edit_distance(said.distinct),
        distances.meaning_distance(meant.distinct, "hamming"),
    )
    rows = histogram.DistinctRows(said.labels, meant.labels, np.ones(15, int), *between)
    sample = Sample(rows, np.arange(15), ranked=method == "spearman")
    both = list(zip(messages, meanings, strict=True))
    expected = [
        slow_topsim(
            None,
            method=method,
            pairs=[(both[i], both[j]) for i, j in combinations(draw, 2) if i != j],
        )
        for draw in np.random.default_rng(3).integers(15, size=(5, 15))
    ]
    assert sample.bootstrap(5, np.random.default_rng(3)) == pytest.approx(expected)


def test_the_interval_is_as_wide_as_topsim_varies_even_from_a_subsample(monkeypatch):
    spread = np.std([topsim(*noisy_language(400, seed)) for seed in range(60)])
    for most in (400, 200):
        monkeypatch.setattr(topography, "MAX_RESAMPLED_ROWS", most)
        summary = topsim_summary(*noisy_language(400), resamples=300)
        low, high = summary.interval
        assert summary.resampled_rows == most
        assert low < summary.value < high
        assert high - low == pytest.approx(2 * 1.96 * spread, rel=0.25)


@pytest.mark.parametrize("method", CORRELATIONS)
def test_the_mantel_test_equals_a_count_over_every_order(monkeypatch, method):
    monkeypatch.setattr("signalry.metrics.resampling._STRIP", 2)
    messages, meanings = noisy_language(5, seed=4, noise=0.8)
    values = [
        slow_topsim(list(zip(order, meanings, strict=True)), method=method)
        for order in permutations(messages)
    ]
    expected = np.mean(np.array(values) >= values[0] - 1e-9)
    assert 0.05 < expected < 0.95
    summary = topsim_summary(messages, meanings, method=method, resamples=2000)
    assert summary.p_value == pytest.approx(expected, abs=0.03)


def test_too_few_rows_have_no_interval():
    summary = topsim_summary(["ac", "ad", "bc", "bd"], [(0, 0), (0, 1), (1, 0), (1, 1)])
    assert (summary.value, summary.interval) == (1, None)
    assert "too few" in summary.undefined["interval"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"distance": "manhattan"}, "hamming, euclidean"),
        ({"distance": lambda a, b: float("nan")}, "NaN"),
        ({"distance": lambda a, b: a}, "from b to a"),
        ({"distance": np.zeros((2, 2))}, "0 to 1"),
        ({"distance": np.zeros(3)}, "square"),
        ({"method": "kendall"}, "spearman, pearson"),
        ({"max_rows": 0}, "3 or more"),
    ],
)
def test_bad_options_are_refused(options, complaint):
    with pytest.raises(SignalryError, match=complaint):
        topsim(["a", "b", "bc"], [0, 1, 2], **options)


def test_all_ten_scores_of_ravivs_languages(real_data):
    def between(a, b):
        turn = abs(a[1] - b[1])
        return (a[0] != b[0]) + min(turn, 360 - turn) / 180

    lines = (real_data / "corpora/raviv-languages.csv").read_text().splitlines()
    ours, published = [], []
    for _, group in groupby(csv.DictReader(lines), lambda row: row["InputCondition"]):
        rows = list(group)
        words, meanings = [r["Word"] for r in rows], [(r["Shape"], int(r["Angle"])) for r in rows]
        ours.append(
            topsim(words, meanings, distance=between, edit_scale="longer", method="pearson")
        )
        published.append(float(rows[0]["StructureScore"]))
    assert len(ours) == 10
    assert ours == pytest.approx(published, abs=5e-7)
