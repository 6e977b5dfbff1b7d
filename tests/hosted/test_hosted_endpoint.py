"""A server's failures, and which keys and words are sent to it."""

import sys
import threading
import traceback
from dataclasses import replace
from itertools import count

import pytest

import signalry
from chat_server import Raw, chat_server, completion
from hosted_support import KEY, TABLE, listen, seated, small_study
from signalry import SignalryError
from signalry.agents.hosted.endpoint import find_key, key_variable
from signalry.core.address import Address
from signalry.formats.clicks import click_trial
from signalry.games.boards import Deal
from signalry.games.play import play
from signalry.games.player import Turn
from signalry.records.trial import write_trials
from support import rng


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        (Raw(401, {"error": {"message": f"bad {KEY[:9]}***"}}), "refused the key in SIGNALRY_", 1),
        (Raw(404, {"error": {"message": "no such model"}}), r"no such model\); check the model", 1),
        (Raw(400, {"detail": f"\x1b[0m\nyou sent {KEY}"}), r"HTTP 400 .*you sent \[key\]", 1),
        (Raw(429, "slow down"), "lower SIGNALRY_HOSTED_CONCURRENCY", 3),
        (Raw(503), "HTTP 503", 3),
        (Raw(200, f"<html>{KEY}"), "sent no chat completion", 1),
        (Raw(200, {"error": "busy"}), "busy.*try again later", 3),
        (Raw(200, {"error": {"code": 429, "message": "upstream"}}), r"429 \(upstream", 3),
        (Raw(200, {"error": {"code": 402, "message": "spent"}}), "account's credit", 1),
        (Raw(429, {"error": {"code": "insufficient_quota"}}), "account's credit", 1),
        (Raw(429, "", {"Retry-After-Ms": "", "Retry-After": 3600}), "check your quota", 1),
        (Raw(403, {"error": {"message": "forbidden"}}), "refused the key", 1),
    ],
)
def test_a_refusal_stops_the_job_in_one_line(server, monkeypatch, cache, reply, message, requests):
    monkeypatch.setenv(key_variable(server.url), KEY)
    monkeypatch.setenv("SIGNALRY_HOSTED_RETRIES", "2")
    monkeypatch.setenv("SIGNALRY_HOSTED_CONCURRENCY", "1")
    server.answer = lambda _: reply
    with pytest.raises(SignalryError, match=message) as caught:
        listen(server.player, 20)
    assert str(caught.value).isprintable()
    assert KEY[:9] not in "".join(traceback.format_exception(caught.value))
    assert (len(server.requests), list(cache.rglob("*.json"))) == (requests, [])


@pytest.mark.parametrize(
    "fault",
    [
        Raw(500),
        Raw(200, {"error": {"code": 502, "message": "Provider returned error"}}),
        Raw(200, {"choices": []}),
        completion("2", "error"),
    ],
)
def test_a_passing_fault_is_retried(server, fault):
    server.answer = lambda _: fault if len(server.requests) < 3 else "1"
    assert listen(server.player, 1)[0].picks == [0]


@pytest.mark.parametrize(("retry_after", "requests"), [("", 5), ("61", 2)])
def test_a_rate_limit_of_a_minute_is_waited_out(server, monkeypatch, retry_after, requests):
    pauses = []

    class Instant(threading.Event):
        def wait(self, timeout):
            pauses.append(timeout)

    monkeypatch.setattr("signalry.agents.hosted.player.Event", Instant)
    limited = Raw(429, "slow down", {"Retry-After-Ms": "", "Retry-After": retry_after})
    server.answer = lambda _: limited if sum(pauses) < 60 else "1"
    assert (listen(server.player, 1).errors, len(server.requests)) == (0, requests)


def test_a_fault_that_stops_the_job_ends_the_other_requests_pauses(server):
    seen, limited = count(), Raw(429, "", {"Retry-After-Ms": 100_000})
    server.answer = lambda _: limited if next(seen) < 2 else Raw(404)
    with pytest.raises(SignalryError, match="HTTP 404"):
        listen(server.player, 3)
    assert len(server.requests) == 3


def counting(server, tokens):
    server.answer = lambda request: completion("1", prompt_tokens=tokens(request))


@pytest.mark.parametrize(
    ("options", "tokens"),
    [(f"(instructions='{'be brief ' * 200}')", 300), ("", 4096), ("", 2050)],
    ids=["fewer tokens than words", "images fill the context", "or its half"],
)
def test_a_truncated_prompt_stops_the_job_and_is_not_cached(server, cache, options, tokens):
    counting(server, lambda _: tokens)
    with pytest.raises(SignalryError, match=f"read only {tokens:,} tokens.*OLLAMA_CONTEXT_LENGTH"):
        signalry.play("simulated", server.player + options, trials=1)
    assert list(cache.rglob("*.json")) == []


@pytest.mark.parametrize(("first", "requests"), [(10, 1), (3000, 1), (4096, 2)])
def test_a_whole_prompt_is_not_taken_for_a_truncated_one(server, first, requests):
    counting(server, lambda r: first + len(r.text.split()) - len(server.requests[0].text.split()))
    assert (listen(server.player, 1).errors, len(server.requests)) == (0, requests)


def test_a_server_that_is_down_stops_the_command(server, cli, monkeypatch):
    monkeypatch.setenv("SIGNALRY_HOSTED_RETRIES", "0")
    server.RequestHandlerClass = lambda *_: None  # it hangs up on everyone
    status, out, errors = cli("play", "--speaker", server.player, "--listener", "simulated")
    assert (status, out) == (2, "")
    assert f"the model mock at {server.url} cannot be reached" in errors.splitlines()[-1]


@pytest.mark.parametrize("in_person", [False, True])
def test_a_silent_server_is_given_up(server, monkeypatch, in_person):
    if not in_person:
        monkeypatch.setenv("SIGNALRY_HOSTED_TIMEOUT", "0.2")
        monkeypatch.setenv("SIGNALRY_HOSTED_RETRIES", "0")
    player, game, dataset, deal = seated(server.player, seconds=0.2 if in_person else None)
    done = threading.Event()
    server.answer = lambda _: str(done.wait(30))
    with pytest.raises(SignalryError, match=r"no reply in 0\.2 seconds"):
        play(player, player, Deal.of(dataset, [deal()]), Turn(game, rng()))
    done.set()
    assert len(server.requests) <= 1 + in_person


@pytest.mark.parametrize(
    ("name", "value"), [("TIMEOUT", "soon"), ("RETRIES", "1.5"), ("CONCURRENCY", "0")]
)
def test_a_bad_limit_is_named(server, monkeypatch, name, value):
    monkeypatch.setenv(f"SIGNALRY_HOSTED_{name}", value)
    with pytest.raises(SignalryError, match=f"SIGNALRY_HOSTED_{name}"):
        listen(server.player)


def test_the_missing_extra_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(SignalryError, match=r"pip install '\.\[hosted\]'"):
        listen(server.player)


@pytest.mark.parametrize(
    "name",
    [
        "http://me:{key}@{host}/v1#mock",
        "http://{key}@{host}/v1#mock",
        "http://me:{key}#/x@{host}/v1#mock",
        "http://{host}/v1?key={key}#mock",
        "http://{host}/v1#mock?key={key}",
        "http://{host}/v1#mock(api_key='{key}')",
        "http://{host}/v1#mock({key})",
        "ftp://{key}@{host}/v1#mock",
        "http://{host}/v1",
        "http://{host}/v1#",
        "http:///v1#mock",
    ],
)
def test_a_bad_name_is_refused_without_being_shown_or_stored(server, cli, tmp_path, name):
    name = name.format(key=KEY, host=f"127.0.0.1:{server.server_port}")
    out = tmp_path / "out"
    with pytest.raises(SignalryError, match="listener") as caught:
        listen(name, out=out)
    status, _, errors = cli("learn", "--partner", name, "--out", out)
    assert (status, "partner" in errors, server.requests, out.exists()) == (2, True, [], False)
    assert KEY not in errors + str(caught.value)


def test_a_local_server_needs_no_key_and_is_sent_none_of_openais_secrets(server, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}\nauthorization: Bearer {KEY}")
    listen(server.player, 1)
    assert "authorization" not in server.requests[0].headers
    assert KEY not in str(server.requests[0].headers)


@pytest.mark.parametrize(
    ("url", "base", "gets_it"),
    [
        ("https://api.openai.com/v1", "", True),
        ("http://localhost:8000/v1", "", False),
        ("http://localhost:8000/v1", "http://localhost:8000/v1", True),
        ("http://localhost:8001/v1", "http://localhost:8000/v1", False),
        ("http://api.openai.com/v1", "", False),
        ("https://api.openai.com.example/v1", "", False),
        ("http://127.0.0.1.example/v1", "", False),
        ("https://models.example/v1", "https://models.example/v1/", True),
        ("https://api.openai.com/v1", "https://models.example/v1", False),
    ],
)
def test_a_key_is_only_for_its_own_server(monkeypatch, url, base, gets_it):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", base)
    monkeypatch.setenv("SIGNALRY_KEY_HTTPS_OTHER_EXAMPLE", "other")
    assert find_key(url)[1] == KEY * gets_it
    monkeypatch.setenv(key_variable(url), " own\r\n")
    assert find_key(url) == (key_variable(url), "own")


def test_servers_with_like_names_have_different_variables():
    hosts = (
        "https://a.b.example",
        "https://a-b.example",
        "https://a_b.example",
        "http://a.b.example",
    )
    assert len({key_variable(Address.of("x", f"{host}/v1#m").url) for host in hosts}) == 4


def test_a_key_that_cannot_be_sent_is_not_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", f"“{KEY}”")
    with pytest.raises(SignalryError, match="OPENAI_API_KEY holds a character") as caught:
        listen(server.player)
    assert KEY not in str(caught.value)


def test_no_request_goes_to_another_server(server, monkeypatch):
    with chat_server() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        server.answer = lambda _: Raw(307, "", {"Location": f"{other.url}/chat/completions"})
        with pytest.raises(SignalryError, match="redirect"):
            listen(server.player, 1)
    assert (len(server.requests), other.requests) == (1, [])


def test_a_sweep_does_not_repeat_a_password_in_its_grid(tmp_path):
    grid = "command = 'learn'\n[grid]\npartner = ['http://me:sesame@localhost:1/v1#m']"
    (tmp_path / "grid.toml").write_text(grid)
    with pytest.raises(signalry.SignalryError, match="a password") as refusal:
        signalry.sweep(tmp_path / "grid.toml", tmp_path / "out", dry_run=True)
    assert "sesame" not in str(refusal.value)


@pytest.mark.parametrize(
    ("host", "local"),
    [
        *[(host, True) for host in ("localhost:80", "127.0.0.1", "[::1]:80", "0.0.0.0")],
        *[(host, False) for host in ("localhost.example", "127.0.0.1.example", "gpu-1:8000")],
    ],
)
def test_only_this_machine_is_local(host, local):
    assert Address.of("listener", f"http://{host}/v1#model").is_local == local


@pytest.fixture
def elsewhere(monkeypatch):
    """The mock counts as a server on another machine."""
    monkeypatch.setattr(Address, "is_local", False)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def games(tmp_path):
    """Made-up people's games on the table's boards."""
    *_, deal = seated("simulated")
    boards = [deal().listener_board for _ in range(8)]
    trials = [replace(click_trial(b, b, b[0], b[0]), message="my mug") for b in boards]
    write_trials(tmp_path / "games.jsonl", [replace(trial, pair="1") for trial in trials])
    return tmp_path / "games.jsonl"


def test_a_model_on_this_machine_hears_recorded_people_unasked(server, games):
    signalry.play("recorded", server.player, recorded=games, world="table", data=TABLE["data"])
    assert server.requests[0].message == "my mug"


def test_recorded_words_go_only_to_a_host_that_was_named(server, elsewhere, games, cli):
    players = "--speaker", "recorded", "--listener", server.player, "--recorded", games
    command = "play", *players, "--world", "table", "--data", TABLE["data"]
    for flags in ((), ("--send-words-to", "other.example")):
        status, _, errors = cli(*command, *flags)
        assert (status, "--send-words-to 127.0.0.1" in errors, server.requests) == (2, True, [])
    assert cli(*command, "--send-words-to", "127.0.0.1")[0] == 0
    assert server.requests[0].message == "my mug"


def test_so_do_the_words_that_a_study_learned_from_people(server, elsewhere, games, tmp_path):
    settings = small_study(server) | {"seed_games": games}
    with pytest.raises(SignalryError, match=r"seed_games.*--send-words-to"):
        signalry.learn(tmp_path / "study", **settings)
    assert (server.requests, (tmp_path / "study").exists()) == ([], False)
    study = signalry.learn(tmp_path / "study", send_words_to="127.0.0.1", **settings)
    signalry.learn(study.path, resume=True, send_words_to=None)  # it is no change of settings
    server.requests.clear()
    pupil = signalry.learn(tmp_path / "pupil", **small_study(server) | {"partner": study})
    for speaker in (study, pupil):
        with pytest.raises(SignalryError, match=r"repeat what people said.*--send-words-to"):
            signalry.play(speaker, server.player, trials=1)
    assert server.requests == []
    assert signalry.play(server.player, study, trials=1).errors == 0  # it hears nobody
