"""A sweep's table of published sizes, and finding runs that were stored under older recipes."""

import pytest
import tomli_w

from signalry import SignalryError
from signalry.core import merge, write
from signalry.experiments.config import FORMAT
from signalry.experiments.folders import StudyFolder
from signalry.experiments.sweeps.plan import make_plan
from sweeping import sweep_file


def test_a_copys_published_table_applies_only_under_that_name(tmp_path):
    def planned(name):
        plan = make_plan(tmp_path / f"{name}.toml", tmp_path, None, {})
        return plan.name, [(cell.config.steps, cell.config.training.batch) for cell in plan.cells]

    sweep_file(tmp_path, "mine", seeds=[0], published={"seeds": [0, 1], "settings": {"steps": 90}})
    assert planned("mine") == ("mine", [(6, 8)])
    assert planned("mine-published") == ("mine-published", [(90, 8)] * 2)
    sweep_file(tmp_path, "mine-published")  # a file of that name comes first
    assert planned("mine-published") == ("mine-published", [(6, 8)])
    sweep_file(tmp_path, "other")
    with pytest.raises(SignalryError, match=r"other\.toml has no table \[published\]"):
        planned("other-published")


def test_a_compact_study_is_found_though_its_recipe_now_keeps_ignored_settings(tmp_path):
    settings = {"recipe": "paper", "agent": "compact", "world": "shapeworld"}
    file = sweep_file(tmp_path, command="learn", settings=settings)
    [cell] = make_plan(file, tmp_path, None, {}).cells
    earlier = {"lora": {"gaussian": False}, "vision": {"image_size": 0, "prompts": "plain"}}
    stored = merge(cell.config.model_dump(exclude_none=True), earlier)
    path = tmp_path / "runs" / "shapeworld-study-seed0-0123456789ab"
    write(path / "config.toml", tomli_w.dumps(FORMAT.stamp | stored))
    StudyFolder._write_json(path / "study.json", StudyFolder.format, {"settings": stored})
    for given in ({}, earlier):
        assert [one.path for one in make_plan(file, tmp_path, None, given).cells] == [path]
    assert make_plan(file, tmp_path, None, {"rounds": 2}).cells[0].path != path
