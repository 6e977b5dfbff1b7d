import hashlib
import json
import shutil
import socket
import tarfile
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from signalry.core import SignalryError, showing_progress
from signalry.core.files import cache_folder
from signalry.worlds import downloads
from signalry.worlds.birds.world import Birds
from signalry.worlds.downloads import fetch_kilogram, fetched
from signalry.worlds.tangrams.kilogram import KiloGram
from stocks import SPECIES, serving, write_birds

KILOGRAM_PATH = urlsplit(downloads.KILOGRAM_URL).path
NAMES = ["page-A", "page-B", "page-C"]
SPLIT = "../models/preprocessing/model_inputs/data_split.json"  # from dataset/, as upstream


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALRY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a small KiloGram in the repository's layout, which takes the pinned one's place."""
    dataset = tmp_path / "served/dataset"
    (dataset / "tangrams-svg").mkdir(parents=True)
    (dataset / "full.json").write_text(json.dumps({name: {"annotations": []} for name in NAMES}))
    (dataset / SPLIT).parent.mkdir(parents=True)
    (dataset / SPLIT).write_text('{"heldout": ["page-B"]}')
    for name in NAMES:
        (dataset / f"tangrams-svg/{name}.svg").write_text(f"<svg id='{name}'/>")
    ids = {
        file: downloads._blob_id((dataset.parent / file).read_bytes())
        for file in downloads.BLOB_IDS
    }
    monkeypatch.setattr(downloads, "BLOB_IDS", ids)
    monkeypatch.setattr(downloads, "SVG_DIGEST", KiloGram(dataset).digest())
    with serving(dataset.parent) as (url, asked):
        monkeypatch.setattr(downloads, "KILOGRAM_URL", url)
        yield SimpleNamespace(dataset=dataset, asked=asked)


def assert_not_cached():
    with pytest.raises(SignalryError, match=r"signalry fetch kilogram.*--data"):
        fetched("kilogram")


def test_a_fetch_fills_the_cache_once(server, tmp_path, capsys):
    assert_not_cached()
    with showing_progress(True):
        folder = fetch_kilogram()
    assert folder == fetched("kilogram")
    assert folder.parent == cache_folder() == tmp_path / "cache"
    assert (KiloGram(folder).names, KiloGram(folder).held_out(0)) == (NAMES, {"page-B"})
    output, errors = capsys.readouterr()
    assert not output
    assert "3/3" in errors
    server.asked.clear()
    assert fetch_kilogram() == folder
    assert server.asked == []


@pytest.mark.parametrize("name", ["full.json", SPLIT, "tangrams-svg/page-B.svg"])
def test_a_wrong_checksum_is_refused_until_the_source_is_right(server, name):
    right = (server.dataset / name).read_text()
    (server.dataset / name).write_text(right + " ")
    blamed = name.removeprefix("../").removesuffix("page-B.svg")
    with pytest.raises(SignalryError, match=f"{blamed} has the wrong checksum"):
        fetch_kilogram()
    assert_not_cached()
    (server.dataset / name).write_text(right)
    assert (fetch_kilogram() / name.replace(SPLIT, "data_split.json")).read_text() == right


def test_a_fetch_resumes_after_a_missing_file(server, tmp_path):
    last = server.dataset / "tangrams-svg/page-C.svg"
    aside = last.rename(tmp_path / "aside")
    with pytest.raises(SignalryError, match=r"page-C\.svg: the server answered 404"):
        fetch_kilogram()
    assert_not_cached()
    aside.rename(last)
    server.asked.clear()
    fetch_kilogram()
    assert server.asked == ["page-C.svg"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "full.json").write_text("{"),
        lambda folder: (folder / "tangrams-svg/page-A.svg").write_text(""),
        lambda folder: shutil.rmtree(folder / "tangrams-svg"),
    ],
)
def test_fetching_again_mends_a_damaged_cache(server, damage):
    damage(fetch_kilogram())
    assert KiloGram(fetch_kilogram()).digest() == downloads.SVG_DIGEST


def test_a_refused_connection_is_explained(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(downloads, "KILOGRAM_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(SignalryError, match=r"full\.json.*check the network"):
            fetch_kilogram()
    assert_not_cached()


def test_a_cache_that_cannot_be_written_is_explained(server):
    cache_folder().touch()
    with pytest.raises(SignalryError, match="SIGNALRY_CACHE"):
        fetch_kilogram()


def test_the_command_fetches_kilogram_from_the_pinned_commit(server, tmp_path, monkeypatch, cli):
    commit = tmp_path / "host/lil-lab/kilogram/f2cd80201eedc5f4882bd88ba32de39195d9e9f3"
    shutil.copytree(server.dataset.parent, commit)
    with serving(tmp_path / "host") as (url, _):
        monkeypatch.setattr(downloads, "KILOGRAM_URL", url + KILOGRAM_PATH)
        status, out, errors = cli("fetch", "kilogram")
    assert (status, out.strip()) == (0, str(fetched("kilogram")))
    assert "research only" in errors
    assert KiloGram(fetched("kilogram")).held_out(0) == {"page-B"}


def test_the_command_fetches_the_birds_archive(tmp_path, monkeypatch, cli):
    archive = tmp_path / "host/records/65de6-vp158/files/CUB_200_2011.tgz"
    archive.parent.mkdir(parents=True)
    cub = write_birds(tmp_path / "cub", count=1)
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("CUB_200_2011", "attributes.txt"):
            tar.add(cub / name, name)
    monkeypatch.setattr(downloads, "BIRDS_MD5", hashlib.md5(archive.read_bytes()).hexdigest())
    with serving(tmp_path / "host") as (url, _):
        monkeypatch.setattr(downloads, "BIRDS_URL", url + urlsplit(downloads.BIRDS_URL).path)
        assert cli("fetch", "birds")[0] == 0
    assert len(Birds(None).items()) == len(SPECIES)
    assert (fetched("birds") / "attributes.txt").is_file()


def test_blob_ids_are_gits():
    assert downloads._blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_the_pins_fit_the_real_drawings_and_split(real_data):
    assert KiloGram(real_data / "kilogram").digest() == downloads.SVG_DIGEST
    assert downloads._is_pinned(real_data / "kilogram", SPLIT.removeprefix("../"))
