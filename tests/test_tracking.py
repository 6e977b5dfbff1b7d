import json
import os
import shutil
import struct
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import signalry
from signalry.core import write
from support import TINY, TINY_STUDY, as_flags, contents
from sweeping import InThisProcess, break_off, sweep_file

OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    # Its system monitor can ask a cloud provider's address about the machine.
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
}


def tensorboard_scalars(folder):
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def wandb_records(folder):
    """The file is a LevelDB log: blocks of 32 KiB, in which a record may be cut into parts."""
    from wandb.proto.wandb_internal_pb2 import Record

    [path] = folder.glob("wandb/offline-run-*/*.wandb")
    data, place, parts = path.read_bytes(), 7, b""
    while place < len(data):
        if (left := -place % 2**15) < 7:
            place += left
        _, size, kind = struct.unpack_from("<IHB", data, place)
        parts += data[place + 7 : place + 7 + size]
        place += 7 + size
        if kind in (1, 4):  # whole, or the last part
            yield Record.FromString(parts)
            parts = b""


def wandb_rows(records):
    return [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item}
        for r in records
        if r.HasField("history")
    ]


def test_tensorboard_has_each_step_once_after_resuming_and_overwriting(tmp_path):
    break_off(tmp_path, log="tensorboard")
    run = signalry.train(tmp_path, resume=True, log="tensorboard")
    found = tensorboard_scalars(tmp_path)
    losses = [(row["step"], pytest.approx(row["training"]["loss"])) for row in run.history]
    assert found["training/loss"] == losses
    assert [step for step, _ in found["validation/accuracy.unseen"]] == [2, 4, 6]
    assert found["test/entropy"] == [(6, pytest.approx(run.results.entropy))]
    signalry.train(tmp_path, overwrite=True, **TINY)
    assert not list(tmp_path.glob("tensorboard/*"))


def test_a_swept_study_is_logged_by_round_and_says_who_its_partner_was(monkeypatch, tmp_path):
    monkeypatch.setattr("signalry.experiments.sweeps.sweep.LocalWorkers", InThisProcess)
    file = sweep_file(tmp_path, command="learn", settings=TINY_STUDY | {"systems": ["baseline"]})
    folder = tmp_path / signalry.sweep(file, tmp_path, log="tensorboard").runs[0].path
    rounds = signalry.Study(folder).results.systems["baseline"].rounds
    found = tensorboard_scalars(folder)["baseline, simulated partner/length"]
    assert found == [(row.round, pytest.approx(row.length)) for row in rounds]


# The command for a new run, and then for one that was stopped after its last step.
WANDB_COMMANDS = """
import sys, signalry, wandb
from contextlib import suppress
from signalry.cli.app import main

assert signalry.custom.Player  # checked here, in a new process: it needs no import of its own
stopped, start = sys.argv.pop(), wandb.init
with suppress(SystemExit):
    main()

def with_the_last_step_closed(**settings):  # as the service resumes a run that had sent it
    run = start(**settings)
    run.log({"earlier": 1}, step=6, commit=True)
    return run

wandb.init = with_the_last_step_closed
signalry.train(stopped, resume=True, log="wandb")
"""


def test_wandb_gets_the_settings_and_figures_and_changes_no_result(tiny, tmp_path):
    out, stopped = tmp_path / "logged", shutil.copytree(tiny.path, tmp_path / "stopped")
    (stopped / "results.json").unlink()
    write(stopped / "wandb/id", "abc")
    flags = ["train", "--out", out, "--log", "wandb", "--json", *as_flags(TINY)]
    homes = {f"WANDB_{name}_DIR": str(tmp_path) for name in ("CACHE", "CONFIG", "DATA")}
    command = [sys.executable, "-c", WANDB_COMMANDS, *flags, stopped]
    printed = subprocess.check_output(command, env=os.environ | OFFLINE | homes)
    assert json.loads(printed) == tiny.results.model_dump()
    for name, content in contents(tiny.path).items():
        assert (out / name).read_bytes() == content
    records = list(wandb_records(out))
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.project, run.run_id) == ("signalry", (out / "wandb/id").read_text())
    assert {item.key: item.value_json for item in run.config.update}["steps"] == "6"
    rows, entropy = wandb_rows(records), tiny.results.entropy
    expected = [(row["step"], row["training"]["loss"]) for row in tiny.history]
    assert [(row["_step"], row["training/loss"]) for row in rows] == expected
    assert rows[-1]["test/entropy"] == entropy
    rows = wandb_rows(wandb_records(stopped))
    assert [(row["_step"], row.get("test/entropy")) for row in rows] == [(6, None), (7, entropy)]


@pytest.mark.parametrize(
    ("extra", "command"),
    [
        ("tensorboard", "train --log tensorboard"),
        ("wandb", "sweep shapeworld-table1 --log wandb"),
        ("ray", "sweep shapeworld-table1 --ray 127.0.0.1"),
    ],
)
def test_a_missing_extra_is_named_before_any_work(cli, monkeypatch, tmp_path, extra, command):
    monkeypatch.setitem(sys.modules, extra, None)
    status, _, errors = cli(*command.split(), "--out", tmp_path / "out")
    assert (status, errors.count("\n")) == (2, 1)
    assert f"pip install '.[{extra}]'" in errors
    assert not (tmp_path / "out").exists()


def test_importing_signalry_loads_no_extra():
    heavy = "{'loky', 'ray', 'tensorboard', 'torch', 'wandb'}"
    code = f"import sys, signalry.cli.app; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
