"""From the link to the code: the quota, the queue, the quiz, practice and closing questions."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import signalry
from live_support import AWKWARD, Clock, Person, play_together
from own_experiment import Recorder, lab_at, record, tick
from signalry.formats.human_games import read_games

QUIZ = [{"question": "How many?", "choices": [1, 2, "secret"], "answer": 2}]
QUESTIONS = [
    {"name": "hand", "question": "Which hand?", "choices": ["left", "right"], "required": True},
    {"name": "comments (any)", "question": "Anything else?"},
]


def stages(*people):
    tick(people[0].site)
    return [person.look().get("place") or person.view["stage"] for person in people]


def test_newcomers_past_the_capacity_wait_their_turn_through_a_restart(tmp_path):
    clock, live = Clock(), {"play_with": Recorder, "capacity": 2}
    with lab_at(tmp_path, None, clock, **live) as site:
        people = []
        for _ in range(5):
            people.append(site.join())
            people[-1].look()
        assert stages(*people) == ["new", "new", 1, 2, 3]
        assert people[2].next()["stage"] == "queue"
    with lab_at(tmp_path, None, clock, **live) as site:
        first, second, away, fourth, fifth = (Person(site, one.key) for one in people)
        site.wait(30, first, second, fourth, fifth)
        first.do("leave", {})
        assert stages(second, fourth, fifth) == ["new", "new", 1]
        away.look()
        assert stages(away, fifth) == [1, 2]
        site.wait(30, away, fourth, fifth)  # the second has gone
        assert stages(away, fifth, second) == ["new", 1, "new"]
        # The server's own tick may admit them as soon as the second has been silent for 20 s.
        assert record(away).admitted > record(away).joined + 30 + 20


def test_a_restart_admits_nobody_who_has_gone_from_the_queue(tmp_path):
    clock, live = Clock(), {"play_with": Recorder}
    with lab_at(tmp_path, None, clock, capacity=1, **live) as site:
        *_, stays = site.join(), site.join(), site.join()
    with lab_at(tmp_path, None, clock, capacity=5, **live) as site:
        stays = Person(site, stays.key)
        tick(site)
        site.wait(30, stays)
        assert stages(stays) == ["new"]
        assert sum(one.queued for one in site.store.players()) == 1


def test_a_crowd_that_joins_at_once_does_not_pass_the_quota(tmp_path):
    live = {"play_with": Recorder, "quota": 4, "conditions": {"a": {}, "b": {}}}
    with lab_at(tmp_path, **live) as site, ThreadPoolExecutor(12) as pool:
        list(pool.map(site.join, map(str, range(12))))
        admitted = [one.condition for one in site.store.players() if not one.queued]
    assert sorted(admitted) == ["a", "a", "b", "b"]


def test_the_quota_counts_finished_sessions_and_an_exclusion_frees_a_place(tmp_path):
    with lab_at(tmp_path, play_with=Recorder, quota=1, trials=1) as site:
        leaves, finishes, late = site.seated(), site.join("worker"), site.join()
        assert stages(finishes, late) == [1, 2]
        leaves.do("leave", {})
        assert stages(finishes, late) == ["new", 1]
        finishes.next(), finishes.finish()
        assert (stages(late), late.view["ending"], "code" in late.view) == (["over"], "full", False)
        assert site.client.get("/api/about").json()["full"]
        refused = site.client.post("/api/join", json={"consent": True})
        assert (refused.status_code, len(site.store.players())) == (403, 3)
        back = site.join("worker")
        assert back.look()["code"] == finishes.view["code"]
        site.store.exclude(back.name, True)
        tick(site)
        assert stages(site.join()) == ["new"]


def test_no_limit_leaves_a_player_without_a_partner(tmp_path):
    with lab_at(tmp_path, quota=1, capacity=1) as site:
        assert stages(site.join(), site.join(), site.join()) == ["new", "new", 1]


def test_a_full_study_still_finds_a_partner_for_whoever_lacks_one(tmp_path):
    with lab_at(tmp_path, quota=3, trials=1) as site:
        first, (lonely, leaves) = site.pair(), (site.seated(), site.seated())
        leaves.do("leave", {})
        lonely.look(), lonely.next()
        play_together(first, 1)
    with lab_at(tmp_path, None, site.clock, quota=2, trials=1) as site:
        assert Person(site, lonely.key).look()["stage"] == "lobby"
        assert not site.client.get("/api/about").json()["full"]
        assert site.seated().view["paired"]
        assert site.client.post("/api/join", json={"consent": True}).status_code == 403


def test_whoever_was_turned_away_can_play_once_a_place_opens(tmp_path):
    with lab_at(tmp_path, play_with=Recorder, quota=1, trials=1) as site:
        first, late = site.seated(), site.join("late")
        first.finish()
        assert stages(late) == ["over"]
        assert (late := site.join("late")).look()["ending"] == "full"
        site.store.exclude(first.name, True)
        tick(site)
        (late := site.join("late")).look()
        assert stages(late) == ["new"]
        late.next()
        assert late.finish().view["ending"] == "finished"


@pytest.mark.parametrize("timed", [False, True])
def test_an_open_page_holds_its_place_only_while_its_session_goes_on(tmp_path, timed):
    live = {"play_with": Recorder, "quota": 1, "speaker_seconds": 900, "trial_seconds": 901}
    with lab_at(tmp_path, **live) as site:
        first, second = site.seated() if timed else site.join(), site.join()
        site.wait(280, first, second)
        assert stages(second) == [1]
        site.wait(20, first, second)
        assert stages(second) == [1 if timed else "new"]
        under_way = site.researcher("overview").json()["under_way"]
        assert under_way == [(first if timed else second).name]


def test_a_session_that_a_model_spoiled_is_paid_and_fills_no_place(tmp_path, monkeypatch):
    with lab_at(tmp_path, play_with=Recorder, roles="speaker", quota=1, trials=3) as site:
        spoiled = site.seated().play(1)
        monkeypatch.setattr(Recorder, "listen", lambda *_: 1 / 0)
        assert (spoiled.finish().view["ending"], "code" in spoiled.view) == ("model failed", True)
        mostly_well = site.seated().play(1)
        monkeypatch.undo()
        assert mostly_well.finish().view["ending"] == "finished"


def test_the_quiz_must_be_passed_within_its_attempts(tmp_path):
    with lab_at(tmp_path, quiz=QUIZ) as site:
        learns, fails = site.join(), site.join()
        assert "answer" not in json.dumps(learns.next()["quiz"])
        assert learns.view["stage"] == "new"
        for answers in ([], ["3"], ["2", "2"]):
            assert learns.ask("quiz", {"attempt": 1, "answers": answers}).status_code == 422
        for _ in range(2):  # a request that is sent twice counts once
            assert learns.do("quiz", {"attempt": 1, "answers": ["1"]})["quiz"]["attempt"] == 2
        assert "quiz" not in learns.do("quiz", {"attempt": 2, "answers": ["2"]})
        assert learns.next()["trial"]["kind"] == "practice"
        for attempt, answer in enumerate(["1", "secret", "2"], 1):
            fails.do("quiz", {"attempt": attempt, "answers": [answer]})
        assert (fails.next()["ending"], "code" in fails.view) == ("failed quiz", False)


def test_practice_in_both_roles_is_untimed_unscored_and_on_other_pictures(tmp_path):
    with lab_at(tmp_path, practice="both", trials=2) as site:
        pair, practised = [site.join(), site.join()], []
        for person in pair:
            for role in ("listener", "speaker"):
                trial = person.next()["trial"]
                assert (trial["kind"], trial["role"], "seconds" in trial) == (
                    "practice",
                    role,
                    False,
                )
                practised += trial["pictures"]
                site.wait(100, *pair)
                assert person.move(message="a shape")["trial"]["outcome"] == "success"
            assert (person.view["played"], person.view["score"]) == (0, 0)
        for person in pair * 2:
            person.next()
        assert not set(pair[0].look()["trial"]["pictures"]) & set(practised)
        play_together(pair, 2)
    for format in ("jsonl", "refbank-strict"):
        signalry.export(tmp_path / "study", tmp_path / format, format=format)
        assert len(read_games(tmp_path / format)) == 2


def test_closing_questions_come_before_the_code_and_are_answered_once(tmp_path, database):
    back = {"completion_url": "http://127.0.0.1/done?cc={code}&id={participant}"}
    with lab_at(tmp_path, database, trials=1, questions=QUESTIONS, **back) as site:
        pair = site.pair("a&b=c", "other")
        person = next(one for one in pair if record(one).participant != "other")
        assert "questions" not in person.do("answers", {"answers": {"hand": "left"}})
        play_together(pair, 1)
        assert ("code" in person.look(), len(person.view["questions"])) == (False, 2)
        for answers in ({}, {"hand": "both"}, {"hand": "left", "comments (any)": "x" * 2001}):
            assert person.ask("answers", {"answers": answers}).status_code == 422
        site.wait(120, person)
        answers = {"hand": "right", "comments (any)": "\n".join(AWKWARD) + "\0."}
        person.do("answers", {"answers": answers | {"unasked": "?"}})
        view = person.do("answers", {"answers": {"hand": "left"}})
        assert record(person).answers == answers
        assert record(person).last_active > record(person).joined + 120  # they are paid for it
    assert view["completion_url"] == f"http://127.0.0.1/done?cc={view['code']}&id=a%26b%3Dc"


def test_a_player_who_is_paired_anew_at_once_gets_a_new_screen_which_goes_on(tmp_path):
    with lab_at(tmp_path) as site:
        leaves, stays = site.seated(), site.seated()
        assert stays.next()["stage"] == "waiting"
        leaves.do("leave", {})
        assert site.seated().view["stage"] == "lobby"
        alone, paired = stays.look(), stays.next()
    assert [(view["stage"], view["paired"]) for view in (alone, paired)] == [
        ("ready", False),
        ("ready", True),
    ]
    assert alone["screen"] != paired["screen"]


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("trials = 12\n[live]", "call it live.trials, or in a config file put it below"),
        ("[[quiz]]\nquestion = 'Q'\n[live]", "call it live.quiz"),
        ("[live]\nquota = -1", "lab.toml and arguments: live.quota"),
    ],
)
def test_a_live_setting_that_is_misplaced_or_wrong_can_be_found(cli, tmp_path, lines, complaint):
    (file := tmp_path / "lab.toml").write_text(f"{lines}\nplay_with = 'people'")
    status, _, errors = cli("serve", tmp_path / "study", "--port", 0, "--config", file)
    assert (status, complaint in errors) == (2, True), errors
