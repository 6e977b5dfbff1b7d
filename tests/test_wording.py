import json
import sys
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signalry.analysis.mauve import Mauve
from signalry.core import SignalryError
from signalry.metrics.labels import UndefinedError
from signalry.metrics.wording import snd, words

ANIMALS = ["dog", "cat", "bird", "fish", "horse", "rabbit", "goose", "fox"]
PEOPLE = [f"a {animal} {doing}" for animal in ANIMALS for doing in ("", "sitting", "that runs")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'Dog\u2019s'  HEAD_2...", ["dog's", "head", "2"]),
        ("Cafe\u0301 ПТИЦА", ["café", "птица"]),
        ("बैठा कुत्ता", ["बैठा", "कुत्ता"]),
        ("犬がいる", ["犬", "が", "い", "る"]),
        ("a🐕❤\ufe0f", ["a", "🐕", "❤"]),
        (" ?\0\ud800\n", []),
    ],
    ids=range(6),
)
def test_words_in_any_script(text, expected):
    assert words(text) == expected


@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1), min_size=2))
def test_snd_equals_its_definition(said):
    plain = fmean(
        fmean(fmean(word not in other for other in said[:n] + said[n + 1 :]) for word in one)
        for n, one in enumerate(said)
    )
    assert snd([" ".join(one) for one in said], [0] * len(said)) == pytest.approx(plain)


def test_snd_weighs_items_alike_and_passes_over_what_cannot_be_compared():
    assert snd(["dog", "dog", "dog", "", "cat", "fox", "owl"], "AAAABBC") == 0.5


def test_snd_agrees_with_kilogram(real_data):
    published = json.loads((real_data / "kilogram/full.json").read_text("utf-8")).values()
    theirs, ours = [], []
    for tangram in published:
        names = [one["whole"]["wholeAnnotation"] for one in tangram["annotations"]]
        theirs.append(tangram["snd"])
        ours.append(snd(names, [0] * len(names)))
    # Not equal: their tokens are not ours.
    assert np.corrcoef(theirs, ours)[0, 1] > 0.9
    assert fmean(ours) == pytest.approx(fmean(theirs), abs=0.02)


@pytest.mark.parametrize(
    "measure",
    [lambda: snd([], []), lambda: snd(["a", "b"], "AB")],
)
def test_too_little_is_undefined(measure):
    with pytest.raises(UndefinedError):
        measure()


@pytest.fixture(scope="module")
def mauve():
    return Mauve(PEOPLE * 3, "openai-community/gpt2")


def test_mauve_prefers_peoples_language(mauve, capfd):
    numbers = [str(number) for number in range(60)]
    assert mauve.score(PEOPLE * 3) == 1
    assert 0.1 < mauve.score(numbers[:30] + PEOPLE) < 0.9
    assert mauve.score(numbers) < 0.1
    assert mauve.score(numbers[:30] + PEOPLE) == mauve.score([*numbers[:30], " ", *PEOPLE])
    assert capfd.readouterr().out == ""  # which --json has to itself
    with pytest.raises(UndefinedError):
        mauve.score(["", "dog"])


def test_mauves_features_equal_those_of_single_texts_and_are_computed_once(mauve):
    texts = ["a ship", "a tall man in a hat", "a boat", "a ship"]
    rows = []
    with mauve._model.register_forward_hook(lambda *call: rows.append(len(call[2][0]))):
        ours = mauve._featurise(texts)
        mauve._featurise(texts)
    assert rows == [2, 1]
    tokens = [mauve._tokenizer.encode(text, return_tensors="pt") for text in texts]
    plain = [mauve._model(ids).last_hidden_state[0, -1].detach().numpy() for ids in tokens]
    np.testing.assert_allclose(ours, plain, rtol=1e-3, atol=1e-3)


def test_mauve_names_a_missing_model_or_extra(tmp_path, monkeypatch):
    with pytest.raises(SignalryError, match="cannot load"):
        Mauve(PEOPLE, str(tmp_path))
    monkeypatch.setitem(sys.modules, "mauve", None)
    with pytest.raises(SignalryError, match=r"\[mauve\]"):
        Mauve(PEOPLE, str(tmp_path))
