import csv
from itertools import combinations, groupby, permutations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance as spatial

from signalry import SignalryError
from signalry.metrics import (
    distances,
    histogram,
    topography,
    topsim,
    topsim_between,
    topsim_summary,
)
from signalry.metrics.labels import UndefinedError, code, count_pairs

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


def of_different_meanings(rows):
    return [(a, b) for a, b in combinations(rows, 2) if not np.array_equal(a[1], b[1])]


def spoken_language(rng, times, noise):
    """Drawn meanings, each with a word that names its attributes or is noise, and said `times`.

    Returns the words, the meanings' numbers and their distances. A repeated word may slip.
    """
    attributes = rng.integers(4, size=(len(times), 4))

    def garbled(words, share):
        return np.where(rng.random(words.shape) < share, rng.integers(4, size=words.shape), words)

    meanings = np.repeat(np.arange(len(times)), times)
    words = garbled(garbled(attributes, noise)[meanings], 0.1 * (max(times) > 1))
    return words, meanings, (attributes[:, None] != attributes).sum(2)


def simulated(count, times, noise, resamples):
    rng = np.random.default_rng(len(times))
    for seed in range(count):
        words, meanings, distance = spoken_language(rng, times, noise)
        yield topsim_summary(words, meanings, distance=distance, resamples=resamples, seed=seed)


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


PATHS = ["by meanings", "by level", "sorted"]
CONVENTIONS = [("mean", "spearman"), ("longer", "pearson"), ("none", "spearman")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("path", PATHS)
def test_topsim_equals_the_correlation_over_every_pair(monkeypatch, kind, path):
    scale, method = CONVENTIONS[(list(KINDS).index(kind) + PATHS.index(path)) % 3]  # pairwise
    monkeypatch.setattr(histogram, "_TILE", 7)
    monkeypatch.setattr(histogram, "_PAIRS_PER_BAND", 40)
    if path != "by meanings":
        monkeypatch.setattr(distances, "_MOST_TABLED", 0)
        monkeypatch.setattr(histogram.DistinctRows, "has_few_meanings", False)
    if path == "sorted":
        monkeypatch.setattr(histogram, "_MOST_COUNTED_CELLS", 0)
    ours, plain, draw = KINDS[kind]
    rng = np.random.default_rng(len(kind + path + scale))
    rows = [(rng.integers(3, size=rng.integers(5)).tolist(), draw(rng)) for _ in range(26)]
    rows += rows[:4] * 2 + [(rows[n + 9][0], rows[n][1]) for n in range(6)]
    options = {"distance": ours, "edit_scale": scale, "method": method, "resamples": 0}
    found = topsim_summary(*zip(*rows, strict=True), **options)
    assert found.value == pytest.approx(slow_topsim(rows, plain, scale, method), abs=1e-8)
    between = slow_topsim(None, plain, scale, method, of_different_meanings(rows))
    assert found.between == pytest.approx(between, abs=1e-8)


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


def test_distances_that_must_be_sorted_have_a_lower_limit(monkeypatch):
    monkeypatch.setattr(histogram, "_MOST_COUNTED_CELLS", 500)
    monkeypatch.setattr(topography, "MAX_SORTED_ROWS", 50)
    monkeypatch.setattr(topography, "MOST_SORTED_ROWS", 80)
    messages, meanings = noisy_language(100)
    columns = messages, meanings + np.random.default_rng(0).random(meanings.shape)
    options = {"distance": "euclidean", "resamples": 0}
    assert topsim_summary(messages, meanings, resamples=0).exact
    assert topsim_summary(*columns, **options).rows == 50
    assert topsim_summary(*columns, **options, max_rows=80).rows == 80
    with pytest.raises(UndefinedError, match="set max_rows to 80 or fewer"):
        topsim(*columns, distance="euclidean", max_rows=81)


def test_distances_that_share_their_work_give_what_each_gives_alone():
    messages, meanings = noisy_language(200)
    shared = topography.Topsim(code(messages), resamples=19)
    for column in (meanings, meanings[::-1]):
        for distance in ("hamming", "euclidean"):
            alone = topsim_summary(messages, column, distance=distance, resamples=19)
            assert shared(code(column), distance) == alone


def test_listing_every_pair_gives_the_interval_and_test_that_counting_does(monkeypatch):
    words, meanings, distance = spoken_language(np.random.default_rng(2), [7, 2, 1] * 4, 0.8)
    counted = topsim_summary(words, meanings, distance=distance)
    monkeypatch.setattr(histogram.DistinctRows, "has_few_meanings", False)
    listed = topsim_summary(words, meanings, distance=distance)
    assert listed.p_value == counted.p_value > 0.001
    assert listed.interval == pytest.approx(counted.interval)
    assert listed.between_interval == pytest.approx(counted.between_interval)


def test_repeated_rows_do_not_count_towards_the_limit():
    messages, meanings = (np.tile(column, (500, 1)) for column in noisy_language(20))
    summary = topsim_summary(messages, meanings, max_rows=20, resamples=0)
    assert (summary.rows, summary.exact) == (10_000, True)


@pytest.mark.parametrize("between", [False, True])
@pytest.mark.parametrize("method", CORRELATIONS)
def test_the_jackknife_leaves_out_each_meaning_with_all_its_rows(method, between):
    rng = np.random.default_rng(0)
    words, meanings, matrix = spoken_language(rng, [1, 2, 3, 4, 4, 5, 1], 0.3)
    said = code(words)
    rows = histogram.DistinctRows(
        *count_pairs(said.labels, meanings),
        distances.edit_distance(said.distinct),
    )
    distance = distances.meaning_distance(list(range(7)), matrix)
    measure = topsim_between if between else topsim
    expected = [
        measure(words[meanings != m], meanings[meanings != m], distance=matrix, method=method)
        for m in range(7)
    ]
    found = topography.Sample(rows, distance, rng, ranked=method == "spearman")
    assert sorted(found.jackknife(between=between)) == pytest.approx(sorted(expected))


TIMES = {
    "once": [1] * 30,
    "repeated": [6] * 20,
    "fewest": [3] * 5,
    "uneven": [-(-20 // rank) for rank in range(1, 26)],
}


@pytest.mark.parametrize(
    ("kind", "noise"),
    [
        ("once", 0.3),
        ("once", 1),
        ("repeated", 0.3),
        ("fewest", 0.03),
        ("fewest", 1),
        ("uneven", 0.03),
    ],
)
def test_the_intervals_cover_at_least_what_they_claim(kind, noise):
    times = TIMES[kind]
    words, meanings, distance = spoken_language(np.random.default_rng(0), times[:2] * 300, noise)
    truth = topsim_between(words, meanings, distance=distance)
    found = [one for one in simulated(80, times, noise, 1) if one.between_interval]
    assert len(found) > 60
    usual = np.mean([one.value for one in found])  # topsim depends on how often meanings repeat
    for interval, value in (("between_interval", truth), ("interval", usual)):
        low, high = np.array([getattr(one, interval) for one in found]).T
        assert np.mean((low <= value) & (value <= high)) >= 0.92
        if noise == 0.3 and len(times) > 5:  # and not by being far too wide
            assert np.mean(high - low) < 1.6 * 3.92 * np.std([one.between for one in found])


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_random_words_are_significant_one_time_in_twenty(monkeypatch, times):
    monkeypatch.setattr(topography.Sample, "interval", lambda *_, between: None)  # most of the time
    p = np.array([one.p_value for one in simulated(400, times, 1, 19)])
    assert np.mean(p <= 0.05) <= 0.08
    assert np.mean(p <= 0.5) == pytest.approx(0.5, abs=0.07)


def test_structure_is_found_where_meanings_repeat():
    assert all(one.p_value <= 0.05 for one in simulated(20, TIMES["repeated"], 0.2, 39))


def test_an_interval_from_some_of_the_meanings_is_scaled_to_all(monkeypatch):
    monkeypatch.setattr(topography, "SAMPLED_MEANINGS", 100)
    found = list(simulated(30, [1] * 300, 0.3, 1))
    assert found[0].resampled_rows == 100
    width = np.mean([np.diff(one.interval) for one in found])
    assert width == pytest.approx(3.92 * np.std([one.value for one in found]), rel=0.35)


@pytest.mark.parametrize("limits", [False, True])
def test_repeating_every_row_changes_neither_topsim_between_nor_its_test(monkeypatch, limits):
    words, meanings, distance = spoken_language(np.random.default_rng(1), [9, 2, 1] * 5, 0.9)
    options = {"distance": distance, "resamples": 199, "max_rows": 25 if limits else None}
    if limits:
        monkeypatch.setattr(topography, "SAMPLED_ROWS", 20)
        monkeypatch.setattr(histogram.DistinctRows, "has_few_meanings", False)
    once = topsim_summary(words, meanings, **options)
    often = topsim_summary(words.repeat(30, 0), meanings.repeat(30), **options)
    assert (often.between, often.p_value) == (pytest.approx(once.between), once.p_value)
    assert often.between_interval == pytest.approx(once.between_interval)
    assert often.meanings == once.meanings
    assert limits or (often.value > once.value and once.meanings == 15)


def test_without_repeats_topsim_between_is_topsim():
    found = next(simulated(1, TIMES["once"], 0.3, 1))
    assert (found.between, found.between_interval) == (found.value, found.interval)


def test_a_flawless_sample_leaves_room_for_exceptions():
    meanings = [(a, b) for a in range(3) for b in range(3)]
    low, high = topsim_summary([(a, 3 + b) for a, b in meanings], meanings).interval
    assert 0 < low < 0.7 < high == 1


@pytest.mark.parametrize("method", CORRELATIONS)
def test_the_mantel_test_equals_a_count_over_every_order(monkeypatch, method):
    monkeypatch.setattr("signalry.metrics.topography._STRIP", 2)
    messages = ["ab", "abc", "cb", "b", "cca"]
    meanings = [(0, 0, 0), (0, 1, 2), (0, 1, 1), (1, 0, 0), (2, 1, 0)]
    values = [
        slow_topsim(list(zip(order, meanings, strict=True)), method=method)
        for order in permutations(messages)
    ]
    expected = np.mean(np.array(values) >= values[0] - 1e-9)
    assert 0.05 < expected < 0.95
    summary = topsim_summary(messages, meanings, method=method, resamples=2000)
    assert summary.p_value == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("count", [3, 4])
def test_a_few_meanings_have_no_interval_or_test_however_many_rows(count):
    words, meanings = ["ac", "ad", "bc", "bd"], [(0, 0), (0, 1), (1, 0), (1, 1)]
    found = topsim_summary(words[:count] * 500, meanings[:count] * 500)
    assert (found.between, found.meanings) == (1, count)
    assert found.interval is found.between_interval is found.p_value is None
    assert all(f"there are {count}" in why for why in found.undefined.values())


def test_meanings_that_are_nearly_all_one_have_no_interval():
    found = next(simulated(1, [200] + [1] * 11, 0.3, 19))
    assert found.interval is None
    assert "count as 1" in found.undefined["interval"]


def test_two_meanings_have_a_topsim_but_none_between():
    columns = ["a", "b"] * 3, [0, 1] * 3
    assert topsim(*columns) == 1
    with pytest.raises(UndefinedError, match="where the meanings differ"):
        topsim_between(*columns)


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
