"""Sweeps on real processes and on a real Ray cluster."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import psutil
import pytest

import signalry
from signalry.experiments.sweeps import local
from signalry.experiments.sweeps.cluster import gpu_share, task_options
from signalry.experiments.sweeps.jobs import Job, WorkerLostError
from signalry.experiments.sweeps.local import share_out
from support import TINY, contents
from sweeping import InThisProcess, break_off, folders, sweep_file

LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray finds its address by a route to the internet
    "RAY_AUTH_MODE": "disabled",
}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen(
        [sys.executable, *arguments],
        stderr=subprocess.PIPE,
        env=os.environ | LOOPBACK_ONLY,
        **PIPES | options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


# The first worker to take a run hangs with its locks, without the slow import of torch.
HANGING = """
import os, time
from filelock import FileLock
from signalry.experiments.sweeps.jobs import attempt

def hang_once(job):
    if job.check_only:
        return None
    if (hung := job.path.parent / "hung").exists():
        return attempt(job)
    with FileLock(job.path / ".sweep.lock"), FileLock(job.path / ".lock"):
        hung.write_text(f"{os.getpid()}\\n")
        time.sleep(600)
"""
NOTEBOOK = """
import signalry

class Line(signalry.custom.World):
    def items(self):
        return [signalry.custom.Item(str(n), dict(a=n % 3, b=n // 3)) for n in range(9)]
"""


def hung_worker(folder, running):
    hung = folder.parent / "hung"
    while not (hung.exists() and hung.read_text().endswith("\n")):
        assert running(), "the sweep ended before it reached the run"
        time.sleep(0.1)
    return int(hung.read_text())


def check_survived(results, errors, folder, unbroken):
    assert [run["status"] for run in results["runs"]] == ["finished"]
    assert "seed=0, split_seed=0 lost its worker" in errors
    assert contents(unbroken.path).items() <= contents(folder).items()


def test_a_run_of_a_notebooks_class_survives_a_killed_process(tmp_path, capsys, monkeypatch):
    exec(HANGING + NOTEBOOK, cells := {"__name__": "__main__"})
    monkeypatch.setattr(local, "attempt", cells["hang_once"])
    file, world = sweep_file(tmp_path, seeds=[0]), cells["Line"]()
    folder = tmp_path / signalry.sweep(file, tmp_path, world=world, dry_run=True).runs[0].path
    break_off(folder, world=world)
    with ThreadPoolExecutor() as thread:
        sweep = thread.submit(signalry.sweep, file, tmp_path, world=world, progress=True)
        os.kill(hung_worker(folder, lambda: not sweep.done()), signal.SIGKILL)
        results = sweep.result(timeout=300).model_dump()
    unbroken = signalry.train(tmp_path / "unbroken", world=world, **TINY)
    check_survived(results, capsys.readouterr().err, folder, unbroken)


# The command, in a script with no __main__ guard, and with runs that never end.
ENDLESS = """
import os, time
from signalry.cli.app import main
from signalry.experiments.sweeps import local

def endless(job):
    print(os.getpid())
    time.sleep(600)

local.attempt = endless
main()
"""


@pytest.mark.parametrize("ctrl_c", [True, False], ids=["Ctrl-C", "killed"])
def test_no_worker_outlives_its_sweep(tmp_path, ctrl_c):
    (script := tmp_path / "script.py").write_text(ENDLESS)
    file = sweep_file(tmp_path, grid={"steps": [2, 4]})
    with started(
        *(script, "sweep", file, "--out", tmp_path, "--workers", "1"),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    ) as sweep:
        assert int(sweep.stderr.readline()) != sweep.pid
        if ctrl_c:
            os.killpg(sweep.pid, signal.SIGINT)  # as a terminal sends it
        else:
            sweep.kill()
        output, errors = sweep.communicate(timeout=60)  # open until the workers have ended too
    assert (sweep.returncode, output) == (130 if ctrl_c else -9, "")
    assert "Traceback" not in errors


def test_each_worker_keeps_its_gpu_and_dies_alone(monkeypatch, tmp_path):
    def attempt(job):
        if job.log == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        elif job.log == "exit":
            sys.exit(3)
        return os.environ["CUDA_VISIBLE_DEVICES"], os.getpid(), str(tmp_path) in sys.path

    def outcome(log=None):
        return workers.submit(job.model_copy(update={"log": log})).result()

    monkeypatch.setattr(local, "attempt", attempt)
    monkeypatch.setattr(local, "visible_gpus", lambda: ["2", "5"])
    monkeypatch.setattr(sys, "path", [str(Path(path).absolute()) for path in sys.path])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "random.py").write_text("raise SystemExit('this hid the library')")
    [job] = jobs(1)
    with closing(local.LocalWorkers(jobs(), None, 1)) as workers:
        first, second = outcome(), outcome()  # idle workers take turns
        (tmp_path / "random.py").unlink()
        sys.path.insert(0, "")  # as in a notebook, where it follows %cd
        with pytest.raises(WorkerLostError, match=r"^SIGKILL\(-9\)$"):
            outcome("die")
        assert outcome("exit") == "it called sys.exit(3)"
        replaced, kept = outcome(), outcome()
    assert [one[::2] for one in (first, second, replaced)] == [
        ("2", False),
        ("5", False),
        ("2", True),
    ]
    assert (kept, replaced == first) == (second, False)
    assert not any(psutil.pid_exists(one[1]) for one in (replaced, kept))


def test_a_sweep_survives_a_killed_ray_node(tiny, tmp_path):
    file = sweep_file(tmp_path, seeds=[0])
    [folder] = folders(file, tmp_path)
    break_off(folder)
    program = HANGING + (
        "import signalry.cli.app\n"
        "signalry.experiments.sweeps.cluster.attempt = hang_once\n"
        "signalry.cli.app.main()"
    )
    command = [sys.executable, Path(__file__).with_name("ray_cluster.py")]
    with (
        tempfile.TemporaryDirectory() as short,  # Ray's sockets need a short path
        subprocess.Popen(
            command, env=os.environ | LOOPBACK_ONLY | {"RAY_TMPDIR": short}, **PIPES
        ) as cluster,
    ):
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        flags = "--out", tmp_path, "--json", "--ray", address
        with started("-c", program, "sweep", file, *flags) as process:
            hung_worker(folder, lambda: process.poll() is None)
            print("kill", file=cluster.stdin, flush=True)
            assert cluster.stdout.readline() == "killed\n"
            output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    check_survived(json.loads(output), errors, folder, tiny)


def test_a_run_that_always_kills_its_worker_fails_alone(monkeypatch, tmp_path):
    deaths = []

    class Fragile(InThisProcess):
        def submit(self, job):
            if job.check_only or job.settings["seed"] == 1:
                return super().submit(job)
            deaths.append(future := Future())
            future.set_exception(WorkerLostError("exit status -9"))
            return future

    monkeypatch.setattr("signalry.experiments.sweeps.sweep.LocalWorkers", Fragile)
    first, second = signalry.sweep(sweep_file(tmp_path, seeds=[0, 1]), tmp_path).runs
    assert (first.status, second.status, len(deaths)) == ("failed", "finished", 3)
    assert "died 3 times (exit status -9)" in first.error


@pytest.mark.parametrize(
    ("address", "complaint"),
    [
        ("127.0.0.1:{}", "cannot reach a Ray cluster at 127.0.0.1"),
        ("http://127.0.0.1:{}", "should be HOST:PORT"),
        ("127.0.0.1", "should be HOST:PORT"),
    ],
)
def test_an_unreachable_cluster_is_named_at_once(cli, tmp_path, address, complaint):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        flags = "--out", tmp_path / "out", "--ray", address.format(reserved.getsockname()[1])
        status, _, errors = cli("sweep", sweep_file(tmp_path), *flags)
    assert (status, errors.count("\n")) == (2, 1)
    assert complaint in errors
    assert not (tmp_path / "out").exists()


def test_a_web_server_is_not_taken_for_a_cluster(tmp_path):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as dashboard:
        Thread(target=dashboard.handle_request, daemon=True).start()
        with pytest.raises(signalry.SignalryError, match="another kind of server"):
            signalry.sweep(sweep_file(tmp_path), tmp_path, ray=f"127.0.0.1:{dashboard.server_port}")


def jobs(count=99, **settings):
    settings = {"threads": 1, "device": "auto"} | settings
    return [Job(command="train", path=Path(), settings=settings, tests={}, log=None)] * count


def test_local_workers_fill_the_cores_or_the_gpus():
    assert share_out(jobs(), None, 1, [], 4) == [{"OMP_NUM_THREADS": "1"}] * 4
    assert len(share_out(jobs(3), None, 1, [], 4)) == 3
    assert len(share_out(jobs(threads=2), None, 1, [], 5)) == 2
    assert share_out(jobs(threads=None), None, 1, [], 8) == [{"OMP_NUM_THREADS": "8"}]
    assert share_out(jobs(threads=None), 2, 1, [], 8) == [{"OMP_NUM_THREADS": "4"}] * 2
    shares = share_out(jobs(), None, 3, ["2", "5"], 16)
    assert [share["CUDA_VISIBLE_DEVICES"] for share in shares] == ["2", "5"] * 3


def test_a_ray_run_on_a_gpu_gets_a_process_of_its_own():
    on_gpu, on_cpu = (task_options(jobs(device=name)[0], 0.25) for name in ("auto", "cpu"))
    assert (on_gpu["num_gpus"], on_gpu["max_calls"]) == (0.25, 1)
    assert (on_cpu["num_gpus"], on_cpu["max_calls"]) == (0, 0)


def test_ray_runs_reserve_their_part_of_a_gpu_or_are_refused():
    mixed = [{"CPU": 8}, {"CPU": 4, "GPU": 1}]
    for runs in range(1, 30):
        assert int(1 / gpu_share(jobs(), runs, mixed)) == runs
    assert gpu_share(jobs(device="cpu"), 4, mixed) == gpu_share(jobs(), 4, mixed[:1]) == 0
    with pytest.raises(signalry.SignalryError, match="8 CPU and a GPU"):
        gpu_share(jobs(threads=8), 1, mixed)
    with pytest.raises(signalry.SignalryError, match="1 CPU and a GPU"):
        gpu_share(jobs(device="cuda"), 1, mixed[:1])
