"""Plays with a real server, if SIGNALRY_TEST_HOSTED names one as `http://HOST/v1#MODEL`."""

import os

import pytest

import signalry


def test_a_real_model_speaks_and_picks_among_images(tmp_path, monkeypatch):
    if not (model := os.environ.get("SIGNALRY_TEST_HOSTED")):
        pytest.skip("SIGNALRY_TEST_HOSTED names no hosted model")
    monkeypatch.setenv("SIGNALRY_CACHE", str(tmp_path))
    spoken = signalry.play(model, "simulated", board=2, trials=1)
    heard = signalry.play("simulated", model, board=2, trials=3)
    assert spoken[0].message
    assert heard.errors < 3
    assert len(list(tmp_path.glob("replies/*/*/*.json"))) == 4
