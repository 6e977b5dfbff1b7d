import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from signalry.core import SignalryError
from signalry.worlds.inputs import images, pretrained
from signalry.worlds.inputs.pretrained import Backbone, frozen_features
from stocks import write_backbone, write_images
from support import CPU


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALRY_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return str(write_backbone(tmp_path_factory.mktemp("backbone")))


@pytest.fixture
def paths(tmp_path):
    write_images(tmp_path / "images", 6, 0)
    return sorted((tmp_path / "images").iterdir())


@pytest.fixture
def encoded(monkeypatch):
    """The images that go through a backbone."""
    seen, encode = [], pretrained._encode
    monkeypatch.setattr(pretrained, "_encode", lambda b, s, d: seen.extend(s) or encode(b, s, d))
    return seen


def ramp():
    return Image.linear_gradient("L").resize((24, 32))


def turned(path):
    tags = Image.Exif()
    tags[0x0112] = 6
    ramp().rotate(90, expand=True).save(path, "JPEG", exif=tags, quality=95)


SAVERS = {
    "grey": lambda path: ramp().save(path, "JPEG", quality=95),
    "cmyk": lambda path: ramp().convert("RGB").convert("CMYK").save(path, "JPEG", quality=95),
    "palette": lambda path: ramp().convert("P").save(path, "GIF"),
    "opaque alpha": lambda path: ramp().convert("LA").save(path, "PNG"),
    "16 bits": lambda path: Image.fromarray(np.asarray(ramp(), np.uint16) * 257).save(path, "PNG"),
    "turned": turned,
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_picture_is_the_same_however_it_was_saved(tmp_path, save):
    save(tmp_path / "picture")
    ours, plain = (
        np.asarray(images.letterbox(s, 32), float) for s in (tmp_path / "picture", ramp())
    )
    assert abs(ours - plain).max() < 6


def test_both_black_and_white_show_on_a_transparent_ground(tmp_path):
    pixels = np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [255, 255, 255, 255]]], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "drawing.png")
    assert np.asarray(images.load(tmp_path / "drawing.png", 3))[0, :, 0].tolist() == [128, 0, 255]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:150]), "truncated"),
        (lambda path: path.write_text("<html>"), "damaged"),
        (lambda path: path.unlink(), "missing"),
        (lambda path: ramp().convert("F").save(path, "TIFF"), "no fixed range"),
        (lambda path: ramp().convert("I").save(path, "TIFF"), "no fixed range"),
        (lambda path: path.write_bytes(b"P4 13000 13000 "), "over 150,000,000 pixels"),
        (lambda path: path.write_bytes(b"P4 90000 90000 "), "over 150,000,000 pixels"),
    ],
)
def test_a_bad_image_is_named_before_any_is_encoded(backbone, paths, encoded, spoil, cause):
    spoil(paths[-1])
    with pytest.raises(SignalryError, match=f"{paths[-1].name}.*{cause}"):
        frozen_features(backbone, paths, CPU)
    assert encoded == []


def test_only_a_changed_image_is_encoded_again(backbone, paths, encoded, tmp_path):
    before = frozen_features(backbone, paths, CPU)
    stamp = paths[2].stat()
    ramp().save(paths[2])
    os.utime(paths[2], ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    paths[3] = paths[3].rename(tmp_path / "moved.png")
    encoded.clear()
    after = frozen_features(backbone, paths, CPU)
    assert encoded == [paths[2]]
    assert (before != after).any(1).tolist() == [False, False, True, False, False, False]
    shutil.rmtree(tmp_path / "cache")
    assert torch.equal(frozen_features(backbone, paths, CPU), after)


def test_the_cache_notices_new_weights_in_a_folder(paths, tmp_path):
    first, second = (
        frozen_features(str(write_backbone(tmp_path / "model", seed)), paths, CPU)
        for seed in (0, 1)
    )
    assert not torch.allclose(first, second)


def test_a_damaged_cache_is_named(backbone, paths, tmp_path):
    frozen_features(backbone, paths, CPU)
    next((tmp_path / "cache").rglob("*.sqlite")).write_text("not a database" * 100)
    with pytest.raises(SignalryError, match=r"sqlite.*remove that file"):
        frozen_features(backbone, paths, CPU)


def test_pickled_weights_are_refused(backbone, tmp_path):
    model = shutil.copytree(backbone, tmp_path / "model")
    torch.save(Backbone(backbone).model.state_dict(), model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()
    with pytest.raises(SignalryError, match="safetensors"):
        Backbone(str(model))


def test_a_classifiers_missing_pooler_is_not_used(backbone, tmp_path):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 8}
    config = ViTConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    ViTForImageClassification(config).save_pretrained(tmp_path)
    shutil.copy(f"{backbone}/preprocessor_config.json", tmp_path)
    pixels, outputs = torch.rand(2, 3, 16, 16), []
    for seed in (0, 1):
        torch.manual_seed(seed)
        outputs.append(Backbone(str(tmp_path))(pixels))
    assert torch.equal(*outputs)
