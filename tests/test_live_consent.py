"""What players are told before their words leave the machine, and which ids in a link count."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from browsing import PHONE, UNHURRIED, begin, my_move, press
from chat_server import chat_server
from live_support import Clock, Person, listening, served_at, site_at, site_of
from signalry import SignalryError
from signalry.experiments.people.folder import LiveFolder
from signalry.experiments.people.settings import CONSENT, LiveSettings
from signalry.live import forms
from stub_host import stub_served

HOST = "127.0.0.1"
UNFILLED = [
    *("{{%PROLIFIC_PID%}}", "{{PROLIFIC_PID}}", "%SURVEY_CODE%", "${e://Field/id}", "${workerId}"),
    *("[participant_id]", "<ID>", "$ID", "…", "ID", "undefined", "null"),
    "ASSIGNMENT_ID_NOT_AVAILABLE",
]
REAL = ["5f8a3c9e2b7d4a0012c4e6f1", "A2NULL9ID", "4711", "ida", "ann+1@example.org", "a%40b", "李"]


@pytest.fixture
def endpoint():
    with chat_server() as server:
        yield server


def about(site):
    return site.client.get("/api/about").json()


def test_the_default_text_names_every_host_and_no_other():
    own = {"far": {"play_with": ["https://API.example.org:8443/v1#big"]}}
    settings = LiveSettings(play_with=["systems", "http://localhost:9/v1#a"], conditions=own)
    assert "runs at api.example.org or localhost." in forms.consent_text(settings)
    assert forms.consent_text(LiveSettings(play_with=["systems", "simulated"])) == CONSENT


@pytest.mark.parametrize("way", ["play_with", "partner", "conditions"])
def test_an_own_text_must_be_confirmed_before_anything_is_sent(live_study, endpoint, way):
    condition = {"conditions": {"a": {"play_with": endpoint.player}}} if way == "conditions" else {}
    settings = {} if condition else {way: endpoint.player}
    for covers in ({}, {"consent_covers": "example.org"}):
        live = {"consent": "Ours."} | condition | covers
        with (
            pytest.raises(SignalryError, match=rf'consent_covers = \["{HOST}"\]'),
            served_at(live_study, live=live, **settings),
        ):
            pass
    assert (endpoint.requests, LiveFolder(live_study).served) == ([], False)
    with site_at(live_study, live=live | {"consent_covers": [HOST]}, **settings) as site:
        assert about(site)["consent"] == "Ours."


def test_a_confirmation_lasts_as_long_as_its_text(live_study, endpoint):
    confirmed = {"consent": "Ours.", "consent_covers": [HOST], "play_with": endpoint.player}
    for live in (confirmed, {}, {"consent": "Ours."}):
        with served_at(live_study, live=live):
            pass
    with (
        pytest.raises(SignalryError, match="consent_covers"),
        served_at(live_study, live={"consent": "Another."}),
    ):
        pass


def test_whoever_agreed_before_a_host_was_named_is_asked_again(live_study, endpoint):
    clock = Clock()
    with site_at(live_study, None, clock) as site:
        earlier, done = about(site), site.seated().finish()
        person = site.seated_as("speaker")
        site.seated("returning")
        trial = person.trial["id"]
    with site_at(live_study, None, clock, play_with=endpoint.player) as site:
        asked, now = len(endpoint.requests), about(site)
        assert (HOST in earlier["consent"], HOST in now["consent"]) == (False, True)
        assert Person(site, done.key).look()["code"]
        person = Person(site, person.key)
        old_page = site.join(consent_digest=earlier["consent_digest"])
        assert person.ask("say", {"trial": trial, "message": "red"}).status_code == 409
        for one in (person, old_page):
            assert one.next()["stage"] == "new_consent"
            assert one.view["session"]["consent"] == now["consent"]
            one.do("agree", {"consent_digest": earlier["consent_digest"]})
            assert one.view["stage"] == "new_consent"
        assert len(endpoint.requests) == asked
        assert site.join("returning").look()["stage"] == "trial"
        person.do("agree", {"consent_digest": now["consent_digest"]})
        assert person.trial["id"] == trial
        person.finish()
        assert len(endpoint.requests) > asked
    with site_at(live_study, None, clock, play_with="systems") as site:
        assert about(site)["consent"] == CONSENT
        assert Person(site, old_page.key).look()["stage"] == "new"


def test_an_open_page_shows_the_new_text_and_goes_on(live_study, endpoint, visit):
    with served_at(live_study, live=UNHURRIED) as served, listening(served) as link:
        my_move(page := begin(visit(link, **PHONE)))
    with (
        served_at(live_study, play_with=endpoint.player) as served,
        listening(served, port=int(link.rpartition(":")[2])),
    ):
        expect(page.locator(".consent")).to_contain_text(HOST)
        press(page, "I agree")
        my_move(page)
        assert len(served.store.players()) == 1
        expect(visit(link).locator(".consent")).to_contain_text(HOST)


@pytest.mark.parametrize("required", [False, True])
def test_an_unfilled_placeholder_is_no_id(tmp_path, required):
    unfilled = [*UNFILLED, *map(quote, UNFILLED), *map(quote, map(quote, UNFILLED)), " ", " ID "]
    with stub_served(tmp_path, require_participant=required) as served, site_of(served) as site:
        for name in [*unfilled, *REAL] * 2:
            reply = site.client.post("/api/join", json={"consent": True, "participant": name})
            assert reply.status_code == (403 if required and name in unfilled else 200), name
        found = [player.participant for player in site.store.players()]
    assert sorted(filter(None, found)) == sorted(REAL)
    assert found.count(None) == (0 if required else 2 * len(unfilled))


def test_the_page_passes_over_placeholders(tmp_path, visit):
    with stub_served(tmp_path, require_participant=True) as served, listening(served) as link:
        page = visit(link)
        for name in (*UNFILLED, quote(UNFILLED[0]), quote(quote(UNFILLED[0]))):
            page.goto(f"{link}/?PROLIFIC_PID={name}")
            expect(page.locator(".card")).to_contain_text("accept the task")
        page.goto(f"{link}/?PROLIFIC_PID={UNFILLED[0]}&workerId=A1&workerId=${{workerId}}")
        press(page, "I agree")
        page.locator(".card ul").wait_for()
        assert [player.participant for player in served.store.players()] == ["A1"]
