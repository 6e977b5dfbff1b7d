"""Each test has a mock server, a cache of its own, and none of the user's keys."""

import os

import pytest

from chat_server import chat_server


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "SIGNALRY_KEY_", "SIGNALRY_HOSTED_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SIGNALRY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/replies"


@pytest.fixture
def server():
    with chat_server() as started:
        yield started
