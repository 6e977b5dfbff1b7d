import gc
import hashlib
import io
import json
import shutil
import tarfile
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

import signalry
from signalry.core import SignalryError, merge
from signalry.experiments.runs.config import RunConfig
from signalry.metrics import topsim
from signalry.worlds import downloads
from signalry.worlds.batches import Size
from signalry.worlds.birds import world as birds
from signalry.worlds.inputs.sources import InputSpec
from signalry.worlds.split import SplitPlan
from stocks import PIXELS, SMALL, SPECIES, bits, serving, write_backbone, write_birds
from support import CPU, as_flags, rng


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALRY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def cub(tmp_path_factory):
    return write_birds(tmp_path_factory.mktemp("cub"))


@pytest.fixture
def copy(cub, tmp_path):
    return shutil.copytree(cub, tmp_path / "copy") / "CUB_200_2011"


@pytest.fixture
def archive(cub, tmp_path):
    (tmp_path / "served").mkdir()
    with tarfile.open(tmp_path / "served/cub.tgz", "w:gz") as tar:
        tar.add(cub, ".")
    return tmp_path / "served/cub.tgz"


@pytest.fixture
def asked(archive, monkeypatch):
    """The small archive takes the official one's place, on a local server."""
    with serving(archive.parent) as (url, asked):
        monkeypatch.setattr(downloads, "BIRDS_URL", f"{url}/cub.tgz")
        monkeypatch.setattr(downloads, "BIRDS_MD5", hashlib.md5(archive.read_bytes()).hexdigest())
        monkeypatch.setattr(downloads, "BIRDS_BYTES", archive.stat().st_size)
        yield asked


def opened(data, set_size=2):
    dataset = birds.Birds(data).open_dataset(SplitPlan(size=set_size))
    dataset.fingerprints()  # as a run does, which splits the classes
    return dataset


def dealt(dataset, stage, games=600, size=4):
    """Each game's species, and the names of its targets and of its distractors."""
    concepts, *sides = dataset._scheme.sampler(stage, CPU)(range(games), size, size, rng())
    names = np.array(dataset.names)
    return [dataset.concepts[n].name for n in concepts], *(names[side] for side in sides)


def test_each_stage_has_its_own_species_and_training_never_meets_a_tested_image(cub):
    used = {}
    for stage, own in {"train": set(), "validation": {101, 150}, "test": {151, 200}}.items():
        species, targets, distractors = dealt(opened(cub), stage)
        assert {int(name[:3]) for name in species} == {1, 2, 100} | own
        for name, wanted, others in zip(species, targets, distractors, strict=True):
            assert len({*wanted, *others}) == 8
            assert all(item.startswith(name) for item in wanted)
            peers = (own if int(name[:3]) in own else {1, 2, 100}) - {int(name[:3])}
            assert {int(item[:3]) for item in others} <= peers
        used[stage] = {*targets.flat, *distractors.flat}
    assert len(used["train"]) == 3 * (14 - 10)
    assert not used["train"] & (used["validation"] | used["test"])


def test_only_training_games_are_blended_and_both_boards_share_their_new_species(cub):
    dataset = opened(cub)
    species = torch.tensor([SPECIES.index(int(name[:3])) for name in dataset.names])
    vectors = torch.eye(len(SPECIES))[species]
    dataset.vectors = vectors.numpy()
    for stage in ("train", "validation", "test"):
        sampler = dataset.sampler(stage, InputSpec(None, augment=True))
        _, boards = sampler.draw(range(50), [Size(2, 2)] * 2, rng())
        for one in boards:
            assert torch.equal(one.pictures, vectors[one.items]) == (stage != "train")
        middle = vectors[boards[0].items].mean(0)
        teacher, student = (one.pictures[one.targets] - middle for one in boards)
        assert torch.cosine_similarity(teacher, student, 2).min() > 0.999


def test_a_species_images_are_drawn_equally_often(cub):
    _, *sides = dealt(opened(cub), "test", games=12_000)
    for side in sides:
        counts = Counter(item for item in side[:, 0] if item.startswith("001"))
        assert len(counts) == 10
        assert max(counts.values()) < 1.25 * min(counts.values())


def test_distances_follow_their_definitions(cub):
    def hamming(first, second):
        return sum(a != b for a, b in zip(bits(first), bits(second), strict=True))

    def one_way(first, second):
        ours, theirs = (range(20 * label, 20 * label + 14) for label in (first, second))
        return max(min(hamming(a, b) for b in theirs) for a in ours)

    distances = opened(cub).distances()
    for (row, a), (column, b) in product(list(enumerate(SPECIES))[3:], repeat=2):
        assert distances["edit"][row, column] == hamming(a, b)
        assert distances["hausdorff"][row, column] == max(one_way(a, b), one_way(b, a))


def test_hausdorff_is_undefined_without_every_images_attributes(copy):
    path = copy / birds.IMAGE_ATTRIBUTES
    path.write_text("".join(path.read_text().splitlines(keepends=True)[7:]))
    assert "lacks attributes of 2 of the 98 images" in opened(copy).distances()["hausdorff"]
    path.unlink()
    assert "has no attributes/image_attribute" in opened(copy).distances()["hausdorff"]


def test_the_ref_games_topsim_is_also_over_each_targets_own_attributes(copy, tmp_path):
    sizes = {"test_games": 240, "messages": 240}
    settings = merge(PIXELS, {"world": "birds", "data": copy, "evaluation": sizes})
    run = signalry.train(tmp_path / "run", game="ref", **settings)
    run.sample(240, tmp_path / "games.jsonl")
    trials = map(json.loads, (tmp_path / "games.jsonl").read_text().splitlines())
    messages, meanings = [], []
    for trial in (trial for trial in trials if not trial["seen"]):
        name = trial["speaker_board"][trial["speaker_targets"][0]]
        messages.append(trial["message"])
        meanings.append(bits(20 * int(name[:3]) + int(Path(name).stem)))
    assert run.results.topsim["image"] == pytest.approx(topsim(messages, meanings))
    assert "image" not in run.evaluate(game="setref").topsim
    (copy / birds.IMAGE_ATTRIBUTES).unlink()
    assert "each image's attributes" in run.evaluate(device="cpu").undefined["topsim.image"]


def test_the_real_subset_and_the_real_attribute_rows_are_read(real_data):
    dataset = opened(real_data / "birds", set_size=5)
    assert (len(dataset.names), len(dataset.concepts)) == (7456, 127)
    assert sum(concept.seen for concept in dataset.concepts) == 85
    assert ("has_bill_shape::hooked_seabird",) * 2 in dataset.concepts[0].features
    sample = real_data / "birds/image_attribute_labels.sample.txt"
    assert birds.image_attributes(sample, [1995, 1993], 312)[1, :3].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda root: shutil.rmtree(root / "images/200.Bird"), "1 of the test classes"),
        (lambda root: (root / "images.txt").unlink(), "holds no images.txt"),
        (lambda root: (root / "images.txt").write_text("1 a.jpg\nb.jpg"), "images.txt, line 2"),
        (lambda root: (root / "image_class_labels.txt").write_text("20 1"), "image 21 no class"),
        (lambda root: (root / birds.CLASS_ATTRIBUTES).write_text("1 2\n"), "keep all 200"),
        (lambda root: (root / birds.IMAGE_ATTRIBUTES).write_text("20 7 1\n"), "from 1 to 6"),
    ],
)
def test_a_faulty_copy_is_refused(copy, spoil, cause):
    spoil(copy)
    with pytest.raises(SignalryError, match=cause):
        opened(copy)


def test_a_class_too_small_for_the_set_size_is_named(cub):
    with pytest.raises(SignalryError, match=r"'001.Bird' has 14 .* needs 20.* set_size to 2"):
        opened(cub, set_size=5)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_both_recipes_have_the_papers_game_and_channel(recipe):
    config = RunConfig.resolve(None, {"world": "birds", "recipe": recipe})
    assert (config.set_size, config.channel.vocabulary, config.channel.length) == (5, 20, 7)
    assert config.evaluation.messages == 200_000


def test_fetched_birds_are_trained_on_and_analysed(asked, cli, cache, tmp_path):
    model = write_backbone(tmp_path / "model")
    settings = merge(SMALL, {"backbone": model, "evaluation": {"messages": 240}})
    train = ("train", "--world=birds", "--out", tmp_path / "run", "--json", *as_flags(settings))
    assert "signalry fetch birds" in cli(*train)[2]
    status, out, errors = cli("fetch", "birds")
    assert (status, "download MB" in errors, "non-commercial" in errors) == (0, True, True)
    assert str(signalry.fetch("birds")) == out.strip()
    assert (asked, list(cache.glob("*.tgz"))) == (["cub.tgz"], [])

    results = json.loads(cli(*train)[1])
    assert None not in results["topsim"].values()
    shutil.rmtree(cache)  # the corpus holds all that analysis needs
    analysis = signalry.analyze(tmp_path / "run", resamples=0)
    assert analysis.topsim["hamming"] == pytest.approx(results["topsim"]["edit"])
    features = {entry.feature for entry in signalry.Run(tmp_path / "run").lexicon().entries}
    assert "has_part::1" in features
    page = signalry.report(tmp_path / "run", tmp_path / "report.html").read_text()
    assert "No games of concept are shown" in page


def test_a_failed_fetch_leaves_nothing(asked, archive, cli, cache, monkeypatch):
    def fails(cause):
        status, _, errors = cli("fetch", "birds")
        assert (status, cause in errors) == (2, True)
        assert [path.suffix for path in cache.iterdir()] == [".lock"]

    whole = archive.read_bytes()
    archive.write_bytes(whole[:-1])
    fails("wrong checksum")
    archive.write_bytes(whole)
    monkeypatch.setattr(downloads, "BIRDS_BYTES", len(whole) - 1)  # only its size is wrong
    fails("wrong checksum")
    archive.unlink()
    fails("answered 404")
    gc.collect()  # a socket that was left open warns now, and not in some later test


def test_an_archive_and_either_folder_are_the_same_birds(cub, archive):
    first, *others = (opened(data) for data in (cub, cub / "CUB_200_2011", archive))
    for dataset in others:
        assert (dataset.names, dataset.concepts) == (first.names, first.concepts)
    whole = archive.read_bytes()
    for damaged in (whole[:2000], whole[:-8] + bytes(4) + whole[-4:]):  # the second: gzip's CRC
        archive.write_bytes(damaged)
        with pytest.raises(SignalryError, match="not a whole tar archive"):
            opened(archive)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../../escaped", tarfile.REGTYPE),
        ("a/../../../escaped", tarfile.REGTYPE),
        ("escaped", tarfile.FIFOTYPE),
        ("{outside}/escaped", tarfile.REGTYPE),
        ("escaped", tarfile.SYMTYPE),
        ("escaped", tarfile.LNKTYPE),
    ],
)
def test_an_archive_that_escapes_its_folder_is_refused(tmp_path, cache, name, kind):
    member = tarfile.TarInfo(name.format(outside=tmp_path))
    member.type, member.linkname = kind, str(tmp_path)
    with tarfile.open(tmp_path / "bad.tgz", "w:gz") as tar:
        tar.addfile(member, io.BytesIO())
    with pytest.raises(SignalryError, match=r"escaped.*outside the archive's folder"):
        opened(tmp_path / "bad.tgz")
    assert list(tmp_path.rglob("*escaped")) == []
    assert [path.suffix for path in cache.iterdir()] == [".lock"]
