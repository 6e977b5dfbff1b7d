"""submitit's local executor, behind what a sweep asks of SLURM."""

import psutil
from submitit import LocalExecutor

from signalry.experiments.sweeps.slurm import Entry

WORKERS = "signalry.experiments.sweeps.slurm"


def install(folder, monkeypatch, **scripts):
    """Puts these shell scripts on the path in place of SLURM's commands."""
    (folder / "bin").mkdir()
    for name, text in ({"sbatch": "exit 1", "squeue": "", "srun": "exit 1"} | scripts).items():
        (folder / "bin" / name).write_text(f"#!/bin/bash\n{text}\n")
        (folder / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=":")
    monkeypatch.setattr(f"{WORKERS}.POLL_SECONDS", 0.05)
    monkeypatch.setattr(f"{WORKERS}.LAG_SECONDS", 0)


class LocalSlurm:
    def __init__(self, monkeypatch):
        self.tasks = tasks = {}

        class Executor(LocalExecutor):
            def update_parameters(self, time, **others):
                super().update_parameters(timeout_min=time, **others)

            def submit_array(self, work):
                jobs = super().submit_array(work)
                tasks.update({(self.parameters["job_name"], n): job for n, job in enumerate(jobs)})
                return jobs

        monkeypatch.setattr("submitit.SlurmExecutor", Executor)
        monkeypatch.setattr(f"{WORKERS}.queue", self.queue)

    def queue(self):
        return {
            key: Entry(job.job_id, "FAILED" if job.done() else "RUNNING", "None")
            for key, job in list(self.tasks.items())
        }

    def processes(self):
        """The tasks' own processes, each of which is the child of one of submitit's."""
        running = [int(job.job_id) for job in self.tasks.values() if not job.done()]
        return [child for pid in running for child in psutil.Process(pid).children()]

    def close(self):
        for process in self.processes():
            process.kill()
        for job in self.tasks.values():
            job.wait()
