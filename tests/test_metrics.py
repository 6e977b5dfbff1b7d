from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_mutual_info_score

from signalry.metrics import topography
from signalry.metrics.information import adjusted_mutual_information, conditional_entropy
from signalry.metrics.labels import UndefinedError
from signalry.metrics.topography import topsim

GRID = np.array([[0, 1, 1, 2], [1, 0, 2, 1], [1, 2, 0, 1], [2, 1, 1, 0]])
ROWS = st.lists(
    st.tuples(st.lists(st.integers(1, 3), max_size=4).map(tuple), st.integers(0, 3)),
    min_size=3,
    max_size=40,
)


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([[1, 3], [1, 4], [2, 3], [2, 4]], 1),
        ([[1], [1, 2], [3], [3, 2, 2, 2]], 0.8402),
        ([[1, 3], [1, 4], [2, 3], [1, 3]], 0),
    ],
)
def test_known_topsims(messages, expected):
    assert topsim(messages, range(4), GRID) == pytest.approx(expected, abs=1e-4)


@given(ROWS, st.sampled_from([1, 50, 2**19]))
def test_topsim_equals_spearman_over_every_pair(rows, block):
    pairs = [
        (2 * Levenshtein.distance(a, b) / max(1, len(a) + len(b)), GRID[x, y])
        for (a, x), (b, y) in combinations(rows, 2)
    ]
    columns = list(zip(*pairs, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(topography, "_PAIRS_PER_BLOCK", block)
        if min(len(set(column)) for column in columns) == 1:
            with pytest.raises(UndefinedError, match="equally far apart"):
                topsim(*zip(*rows, strict=True), GRID)
        else:
            ours = topsim(*zip(*rows, strict=True), GRID)
            assert ours == pytest.approx(spearmanr(*columns).statistic, abs=1e-9)


@given(ROWS.filter(lambda rows: 1 < len({meaning for _, meaning in rows}) < len(rows)))
def test_ami_equals_scikit_learns(rows):
    messages, meanings = zip(*rows, strict=True)
    expected = adjusted_mutual_info_score(meanings, list(map(str, messages)))
    assert adjusted_mutual_information(messages, meanings) == pytest.approx(expected, abs=1e-9)


def test_a_new_message_every_time_earns_no_ami():
    assert adjusted_mutual_information("wxyz", "AABB") == pytest.approx(0, abs=1e-12)
    assert conditional_entropy("wxyz", "AABB") == pytest.approx(np.log(2))


@pytest.mark.parametrize("columns", [("xx", "AA"), ("xyz", "ABC"), ("x", "A"), ("", "")])
def test_ami_is_undefined_where_chance_is_perfect(columns):
    with pytest.raises(UndefinedError):
        adjusted_mutual_information(*columns)
