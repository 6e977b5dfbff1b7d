"""Sweeps through submitit: on its local executor, and on stand-ins for SLURM's commands."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path

import cloudpickle
import pytest
from filelock import FileLock

import signalry
from local_slurm import WORKERS, LocalSlurm, install
from signalry.experiments.sweeps.plan import make_plan
from signalry.experiments.sweeps.slurm import SlurmWorkers, minutes
from signalry.experiments.sweeps.sweep import jobs_for
from support import TINY, contents
from sweeping import InThisProcess, break_off, folders, sweep_file

HOUR = {"time": 60}
# Keeps each script and its environment, and lists its tasks as SLURM would, in a given state.
SBATCH = r"""
cd "$(dirname "$0")"; id=$(( $(ls *.sh 2>/dev/null | wc -l) + 1 )); cp "$1" $id.sh; env > $id.env
name=$(sed -n 's/^#SBATCH --job-name=//p' $id.sh)
last=$(sed -n 's/^#SBATCH --array=0-\([0-9]*\).*/\1/p' $id.sh)
[ -z "$last" ] && echo "$id|${STATE:-PENDING}|Priority|N/A|$name" >> queue
for n in $(seq 0 ${last:--1}); do echo "${id}_$n|${STATE:-PENDING}|Priority|$n|$name"; done >> queue
echo "Submitted batch job $id"
"""
SQUEUE = 'echo "77|RUNNING|None|N/A|another|job"; cat "$(dirname "$0")/queue" 2>/dev/null; true'


@pytest.fixture
def local(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    with closing(LocalSlurm(monkeypatch)) as slurm:
        yield slurm


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The folder of a queue whose tasks never start."""
    install(tmp_path, monkeypatch, sbatch=SBATCH, squeue=SQUEUE)
    return tmp_path / "bin"


def workers_for(file, out, options=HOUR, at_once=None, **settings):
    plan = make_plan(file, out, None, settings)
    return SlurmWorkers(jobs_for(plan, None), plan, options, at_once, progress=True)


def work_in(out):
    """What each task would do, for tests that do it in this process."""
    pickles = sorted(out.glob("slurm/*/*_submitted.pkl"), key=lambda path: path.name)
    return [cloudpickle.loads(path.read_bytes()).function for path in pickles]


def test_a_preempted_run_is_requeued_and_equals_an_unbroken_one(local, tiny, tmp_path, monkeypatch):
    file, out = sweep_file(tmp_path), tmp_path / "out"
    [folder] = folders(file, out)
    break_off(folder)
    held = FileLock(folder / ".sweep.lock").acquire()  # so that the task cannot finish first
    workers_for(file, out).close()  # the connection drops, and the command is given again
    [job] = local.tasks.values()

    def wait_for_start(number):
        while (job.stdout() or "").count(f"The run is {folder}") < number:
            assert not sweep.done()
            time.sleep(0.1)

    with ThreadPoolExecutor() as thread:
        with held:
            sweep = thread.submit(signalry.sweep, file, out, slurm=HOUR)
            wait_for_start(1)
            [task] = local.processes()
            task.send_signal(signal.SIGUSR2)
            wait_for_start(2)
        results = sweep.result(timeout=300)
    assert len(local.tasks) == 1
    assert "this job is preempted" in job.stdout()
    assert job.stdout().count(f"The run is {folder}") == 2
    assert contents(tiny.path).items() <= contents(folder).items()
    monkeypatch.setattr("signalry.experiments.sweeps.sweep.LocalWorkers", InThisProcess)
    signalry.sweep(file, tmp_path / "here")
    for name in ("grid.sweep.csv", "grid.sweep.json"):
        assert (out / name).read_bytes() == (tmp_path / "here" / name).read_bytes()
    assert results.runs[0].status == "finished"


def test_users_code_reaches_the_node_and_a_failure_names_its_log(local, tmp_path, monkeypatch):
    (tmp_path / "only_on_this_path.py").write_text(
        f"import os\nif os.getpid() != {os.getpid()}:\n    raise KeyError('no such luck')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = import_module("only_on_this_path")  # which the node imports with the callback
    out, callbacks = tmp_path / "it's $(touch made) `touch made`", [lambda state: module]
    [run] = signalry.sweep(sweep_file(tmp_path), out, slurm=HOUR, callbacks=callbacks).failed
    cause, log = run.error.split("; its log is ")
    assert "no such luck" in cause
    assert "Traceback" in Path(log).read_text()


def test_a_run_in_the_queue_is_not_submitted_again(commands, tmp_path, capsys):
    for seeds in ([0, 1], [0, 1], [1, 2]):
        workers_for(sweep_file(tmp_path, seeds=seeds), tmp_path, at_once=1).close()
    assert [work.job.settings["seed"] for work in work_in(tmp_path)] == [0, 1, 2]
    assert "#SBATCH --array=0-1%1\n" in (commands / "1.sh").read_text()
    said = capsys.readouterr().err
    assert "2 runs were found in SLURM job 1" in said
    assert "`scancel 1 2` stops them" in said
    (commands / "queue").write_text((commands / "queue").read_text().replace("PENDING", "FAILED"))
    workers_for(sweep_file(tmp_path, seeds=[2]), tmp_path).close()
    assert (commands / "3.sh").exists()


def test_a_large_sweep_is_split_into_arrays(commands, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{WORKERS}.ARRAY_SIZE", 2)
    workers_for(sweep_file(tmp_path, seeds=[0, 1, 2, 3, 4]), tmp_path).close()
    assert [work.job.settings["seed"] for work in work_in(tmp_path)] == [0, 1, 2, 3, 4]
    assert len(list(commands.glob("*.sh"))) == 3


def test_another_sweeps_task_is_awaited_and_no_pickle_is_read(commands, tmp_path, monkeypatch):
    workers_for(sweep_file(tmp_path), tmp_path).close()
    [first] = work_in(tmp_path)
    plan = make_plan(sweep_file(tmp_path, evaluations=[{"game": "ref"}]), tmp_path, None, {})
    [job] = jobs_for(plan, None)
    planted = f"cos\nmkdir\n(V{tmp_path / 'unpickled'}\ntR."
    first.outcome.with_name("1_0_result.pkl").write_text(planted)
    with closing(SlurmWorkers([job], plan, HOUR, None, progress=False)) as workers:
        future = workers.submit(job)
        first()
        while len(work := work_in(tmp_path)) < 2:
            with pytest.raises(TimeoutError):
                future.result(timeout=0.05)
        work[1]()
        assert future.result(timeout=60) is None
    assert plan.cells[0].done
    assert not (tmp_path / "unpickled").exists()
    assert first.outcome.parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("state", "submissions", "complaint"),
    [
        ("OUT_OF_MEMORY", 3, "died 3 times (SLURM task 3 ended as OUT_OF_MEMORY and left no log"),
        ("CANCELLED", 1, "SLURM task 1 ended as CANCELLED"),
    ],
)
def test_a_lost_task_is_tried_again_and_a_cancelled_one_is_not(
    commands, tmp_path, monkeypatch, state, submissions, complaint
):
    monkeypatch.setenv("STATE", state)
    [run] = signalry.sweep(sweep_file(tmp_path), tmp_path, slurm=HOUR).failed
    assert complaint in run.error
    assert len(list(commands.glob("*.sh"))) == submissions


def test_a_busy_controller_is_waited_for(commands, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("STATE", "CANCELLED")
    busy = 'cd "$(dirname "$0")"; [ -e 1.sh ] && mkdir once && { echo timed out >&2; exit 1; }'
    (commands / "squeue").write_text(f"#!/bin/bash\n{busy}\n{SQUEUE}")
    status, _, errors = cli("sweep", sweep_file(tmp_path), "--out", tmp_path, "--slurm", "time=60")
    assert "Still waiting, although squeue failed: timed out" in errors
    assert (status, "ended as CANCELLED" in errors) == (1, True)


def test_code_that_changes_in_the_queue_is_not_run(commands, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("SIZE = 1")
    workers_for(sweep_file(tmp_path), tmp_path, world="edited:World").close()
    (tmp_path / "edited.py").write_text("SIZE = 2")
    [work] = work_in(tmp_path)
    work()
    assert "edited:World has changed" in json.loads(work.outcome.read_text())["failure"]


def test_options_reach_sbatch_and_users_text_stays_text(commands, tmp_path, monkeypatch):
    text = "it's $(touch made) `touch made`; touch made"
    monkeypatch.syspath_prepend(tmp_path / text)
    inherited = {"SBATCH_ACCOUNT": "lab", "SBATCH_TIMELIMIT": "1", "SBATCH_PARTITION": "cpu"}
    for name, value in (inherited | {"SLURM_CONF": "conf", "SLURM_MEM_PER_CPU": "1"}).items():
        monkeypatch.setenv(name, value)
    options = {"time": "1-12", "partition": "gpu", "mem_per_gpu": "8G", "--gpus": 1, "hold": True}
    file = sweep_file(tmp_path, text, settings=TINY | {"threads": 4})
    workers_for(file, tmp_path / text, options | {"comment": text}).close()
    wanted = "time=2160 partition=gpu mem-per-gpu=8G gpus=1 hold cpus-per-task=4 requeue"
    lines = (commands / "1.sh").read_text().splitlines()
    assert {f"#SBATCH --{option}" for option in wanted.split()} <= set(lines)
    variables = (commands / "1.env").read_text().splitlines()
    seen = {line for line in variables if line.startswith(("SBATCH_", "SLURM_"))}
    assert seen == {"SBATCH_ACCOUNT=lab", "SLURM_CONF=conf"}
    (commands / "srun").write_text('#!/bin/bash\nprintf "%s\\n" "$@"')
    arguments = subprocess.check_output(["bash", commands / "1.sh"], cwd=tmp_path, text=True)
    assert Path(arguments.splitlines()[-1]).parent == tmp_path / text / "slurm"
    assert f"PYTHONPATH={tmp_path / text}:" in arguments
    assert not (tmp_path / "made").exists()


def test_ctrl_c_leaves_the_job_and_the_login_node_loads_no_torch(commands, tmp_path):
    file = sweep_file(tmp_path, settings=TINY | {"device": "cuda"})
    command = [sys.executable, "-m", "signalry", "sweep", file, "--out", tmp_path]
    (commands / "torch.py").write_text("raise SystemExit('torch was imported')")
    paths = {"PYTHONPATH": os.pathsep.join([str(commands), *sys.path])}
    with subprocess.Popen(
        [*command, "--slurm", "time=60"],
        env=os.environ | paths,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    ) as sweep:
        assert any("has runs waiting: Priority" in line for line in sweep.stderr)
        sweep.send_signal(signal.SIGINT)
        assert "The runs go on in SLURM's queue; `scancel 1`" in sweep.stderr.read()
    assert sweep.returncode == 130


def test_times_are_read_as_sbatch_reads_them():
    times = {"90": 90, "90:30": 91, "4:00:00": 240, "2-1": 2940, "0-1:30": 90, "1-0:0:1": 1441}
    assert {text: minutes(text) for text in times} == times


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--slurm", "partition=gpu"], "needs a time limit"),
        (["--slurm", "time=4:00"], "at least 5 minutes"),
        (["--slurm", "time=4h"], "HOURS:MINUTES:SECONDS"),
        (["--slurm", "partition=gpu,time=60"], "its own --slurm"),
        (["--slurm", "--partition=gpu --time=60"], "its own --slurm"),
        (["--slurm", "-p gpu"], "the long name"),
        (["--slurm", "comment=a\ntouch made"], "one line"),
        (["--slurm", "a\ntouch made=b"], "the long name"),
        (["--slurm", "arr=0-9"], "cannot take this option"),
        (["--slurm", "time=60", "--slurm", "cpus-per-task=all"], "a number of cores"),
        (["--slurm", "time=60", "--ray", "127.0.0.1:1"], "choose one"),
        (["--slurm", "time=60", "--runs-per-gpu", "2"], "its own task"),
        (["--slurm", "time=60", "--out", "100%j"], "has no %"),
        (["--slurm", "time=60", "--out", "a\ntouch made"], "has no %"),
        (["--slurm", "time=60"], "SLURM refused the job; check --slurm. no such partition"),
    ],
    ids=lambda value: value[-1][:20] if isinstance(value, list) else "",
)
def test_bad_options_get_one_message(cli, tmp_path, monkeypatch, flags, complaint):
    install(tmp_path, monkeypatch, sbatch="echo no such partition >&2; exit 1")
    monkeypatch.chdir(tmp_path)
    status, output, errors = cli("sweep", sweep_file(tmp_path), "--out", "out", *flags)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors
    assert not list(tmp_path.glob("*/slurm/grid*"))


def test_a_missing_slurm_or_submitit_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(signalry.SignalryError, match="needs sbatch"):
        signalry.sweep(sweep_file(tmp_path), tmp_path / "out", slurm=HOUR)
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(signalry.SignalryError, match=r"\[slurm\]"):
        signalry.sweep(sweep_file(tmp_path), tmp_path / "out", slurm=HOUR)
    assert not (tmp_path / "out").exists()
