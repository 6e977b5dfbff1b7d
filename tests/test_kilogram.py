import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from signalry import SignalryError, SignalryWarning
from signalry.experiments.build import create_game, open_dataset
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.config import StudyConfig
from signalry.worlds.tangrams.kilogram import Description, KiloGram

NAMES = ["page-F", *(f"page1-{number}" for number in range(15))]
BAR = '<polygon fill="lightgray" points="0,0 40,0 40,10 0,10" {}/>'


def svg(body):
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 40 20">{body}</svg>'


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "dataset"
    (folder / "tangrams-svg").mkdir(parents=True)
    parts = {"2": "Tail ", "1": "head", "3": "tail", "4": "UNKNOWN", "5": ""}
    entry = {"annotations": [{"whole": {"wholeAnnotation": " A Dog "}, "part": parts}]}
    (folder / "full.json").write_text(json.dumps(dict.fromkeys(reversed(NAMES), entry)))
    for name in NAMES:
        (folder / "tangrams-svg" / f"{name}.svg").write_text(svg(BAR.format("")))
    return folder


def drawn(folder, content):
    (folder / "tangrams-svg/page-F.svg").write_text(content)
    return KiloGram(folder).image("page-F")


def ink_box(image):
    return image.convert("L").point(lambda grey: grey < 128).getbbox()


def test_descriptions_are_tidied_and_the_repository_root_will_do(folder):
    for kilogram in KiloGram(folder), KiloGram(folder.parent):
        assert kilogram.names == sorted(NAMES)
        assert kilogram.descriptions["page-F"] == [Description("a dog", ("head", "tail"))]


def test_ids_resolve_however_they_are_written(folder):
    kilogram = KiloGram(folder)
    assert {kilogram.resolve(id) for id in ["F", "f", "page-F", " PAGE-f.SVG"]} == {"page-F"}
    with pytest.raises(SignalryError, match="unknown tangram 'page1-99'"):
        kilogram.image("page1-99")


def test_held_out_is_the_authors_split_or_a_seeded_eighth(folder):
    kilogram = KiloGram(folder)
    with pytest.warns(SignalryWarning, match="has no data_split.json, so a seeded eighth"):
        assert len(kilogram.held_out(0)) == 2
    assert kilogram.held_out(0) == KiloGram(folder).held_out(0) != kilogram.held_out(1)
    (folder / "data_split.json").write_text('{"heldout": ["page1-3", "removed"]}')
    assert kilogram.held_out(0) == kilogram.held_out(1) == {"page1-3"}


def as_clone(folder):
    split = folder.parent / "models/preprocessing/model_inputs/data_split.json"
    split.parent.mkdir(parents=True)
    split.write_text(json.dumps({"heldout": NAMES[:3]}))
    return folder.parent


def test_a_clone_has_the_authors_split(folder, monkeypatch):
    clone = as_clone(folder)
    monkeypatch.chdir(folder)
    for data in clone, folder, Path():
        assert KiloGram(data).held_out(0) == set(NAMES[:3])


@pytest.mark.parametrize("looked_in_the_clone", [False, True])
def test_a_study_that_stored_no_split_keeps_its_own(folder, tmp_path, looked_in_the_clone):
    eighth = KiloGram(folder).held_out(0)
    config = StudyConfig(world="tangrams", game="ref", data=str(as_clone(folder)))
    begun = StudyFolder(tmp_path / "study")
    begun._start(config, {"split_in_repository": True} if looked_in_the_clone else {})
    held_out = open_dataset(config, create_game(config), begun).held_out
    assert held_out == (set(NAMES[:3]) if looked_in_the_clone else eighth)
    assert eighth != set(NAMES[:3])


def test_a_picture_is_black_centred_and_keeps_its_aspect(folder):
    image = KiloGram(folder).image("F")
    assert (image.mode, image.size) == ("RGB", (224, 224))
    assert (image.getpixel((112, 112)), image.getpixel((0, 0))) == ((0, 0, 0), (255, 255, 255))
    assert ink_box(image) == pytest.approx((8, 86, 216, 138), abs=1)


def test_a_piece_turned_off_its_page_is_drawn_whole(folder):
    image = drawn(folder, svg(BAR.format('transform="rotate(90)"')))
    assert ink_box(image) == pytest.approx((86, 8, 138, 216), abs=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no element"),
        (svg(BAR.format(""))[:-9], "line 1"),
        ("<html/>", "should start with <svg"),
        (svg(""), "draws nothing"),
        (svg("").replace("viewBox", "box"), "needs a viewBox"),
        (svg(BAR.format('transform="scale(9)"')), "far outside"),
        (svg("<g>" * 40 + "</g>" * 40), "nested"),
        (svg(" " * 1_000_000), "larger than"),
    ],
    ids=range(8),
)
def test_a_broken_svg_is_named(folder, content, cause):
    with pytest.raises(SignalryError, match=rf"page-F\.svg.*{cause}"):
        drawn(folder, content)


@pytest.mark.parametrize(
    "content",
    [
        svg('<g><image href="PATH" width="9" height="9"/></g>'),
        svg('<filter id="f"><feImage href="PATH"/></filter>' + BAR.format('filter="url(#f)"')),
        '<!DOCTYPE svg [<!ENTITY other SYSTEM "PATH">]>' + svg("&other;" + BAR.format("")),
    ],
)
def test_an_svg_cannot_bring_in_another_file(folder, content):
    Image.new("RGB", (9, 9)).save(folder / "other.png")
    with pytest.raises(SignalryError, match=r"another picture|entity"):
        drawn(folder, content.replace("PATH", str(folder / "other.png")))


def test_the_digest_follows_the_drawings(folder):
    before = KiloGram(folder).digest()
    assert KiloGram(folder.parent).digest() == before
    (folder / "tangrams-svg/page1-7.svg").write_text(svg(BAR.format('id="1"')))
    assert KiloGram(folder).digest() != before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"page-F": {"annotations": [{"whole": {}}]}}', "page-F.annotations.0.whole.wholeAnn"),
        ('{"page-F": ', "Invalid JSON"),
        ("{}", "describes no tangram"),
        ('{"page-Z": {"annotations": []}}', "such as page-Z.svg"),
    ],
)
def test_bad_descriptions_are_explained(folder, content, cause):
    (folder / "full.json").write_text(content)
    with pytest.raises(SignalryError, match=cause):
        KiloGram(folder)


def test_another_folder_is_explained(tmp_path):
    with pytest.raises(SignalryError, match="signalry fetch kilogram"):
        KiloGram(tmp_path / "absent")


def test_the_real_kilogram(real_data):
    kilogram = KiloGram(real_data / "kilogram")
    assert (len(kilogram.names), len(kilogram.held_out(0))) == (1013, 125)
    assert sum(map(len, kilogram.descriptions.values())) in (13_403, 13_404)
    for name in kilogram.names[:14]:  # page-A to page-L have transforms
        image = kilogram.image(name)
        left, top, right, bottom = ink_box(image)
        assert max(right - left, bottom - top) >= 200
        assert (left + right, top + bottom) == pytest.approx((224, 224), abs=6)
        assert 0.1 < (np.asarray(image) < 128).mean() < 0.86  # a solid square fills 0.862
