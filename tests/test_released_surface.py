"""All that release 0.1.0 offered is still offered. More may be."""

import json

import pytest

import released
from released import program, surface
from released.comparing import lost, plain

RECORD = json.loads(released.SURFACE.read_text())


@pytest.fixture
def root(tmp_path):
    return released.unpack(tmp_path)


@pytest.mark.parametrize("name", program.PARTS)
def test_a_program_for_the_release_finds_what_it_found(tmp_path, name):
    assert not lost(released.figures()["program"][name], plain(program.PARTS[name](tmp_path)))


def test_names_keep_their_signatures():
    now = surface.signatures()
    for name, was in RECORD["signatures"].items():
        assert not lost({key: was[key] for key in was.keys() - {"required"}}, now[name], name)
        assert set(now[name].get("required", ())) <= set(was.get("required", ())), name
        order = list(was.get("parameters", ()))
        assert [one for one in now[name].get("parameters", ()) if one in order] == order


def test_commands_keep_their_arguments_and_flags(cli):
    assert not lost(RECORD["commands"], surface.commands(cli))


def test_recipes_keep_their_settings(root):
    now = surface.recipes(root)
    for name, was in RECORD["recipes"].items():
        # The folder of a new run of a user's class is named for that class's source too, and
        # the paper's study for the settings that its recipe has gained.
        renamed = "released.own" in name or name == "learn paper"
        kept = {key: was[key] for key in was if key != "folder" or not renamed}
        assert not lost(kept, now[name], name)


def test_json_outputs_keep_their_keys(root, cli):
    assert not lost(RECORD["outputs"], surface.outputs(root, cli))


def test_live_play_keeps_its_settings_and_routes(root):
    assert not lost(RECORD["live"], surface.live(root))


def test_only_additions_pass_for_no_loss():
    was = {"rows": [{"loss": 0.5, "game": "ref"}]}
    assert not lost(was, {"rows": [{"loss": 0.500001, "game": "ref", "new": 1}]})
    for rows in ([], [{"loss": 0.5}], [{"loss": 0.501, "game": "ref"}], [{"loss": 0.5, "game": 1}]):
        assert len(lost(was, {"rows": rows})) == 1
