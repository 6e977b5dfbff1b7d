"""Workers on a Ray cluster, whose nodes share the sweep's folder."""

import logging
import os
import socket
from collections.abc import Sequence
from concurrent.futures import Future
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import urlsplit

from signalry.core import SignalryError, needing
from signalry.experiments.sweeps.jobs import Job, WorkerLostError, attempt

_CONNECT_SECONDS = 15
_GPU_PARTS = 10_000  # Ray counts a GPU in this many parts


class RayWorkers:
    def __init__(self, jobs: Sequence[Job], address: str, runs_per_gpu: int, out: Path) -> None:
        with needing("ray", "--ray"):
            import ray
        if ray.is_initialized():
            raise SignalryError("this process is connected to Ray already; call ray.shutdown()")
        _check_reachable(address)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            ray.shutdown()
            cause = str(error).partition("\n")[0]
            raise SignalryError(
                f"cannot join the Ray cluster at {address}: {cause}. Run the sweep on one of its "
                "nodes, with its releases of Ray and Python"
            ) from error
        try:
            known = ray.nodes()  # type: ignore[no-untyped-call, unused-ignore]
            nodes = [node for node in known if node["Alive"]]
            self._gpus = gpu_share(jobs, runs_per_gpu, [node["Resources"] for node in nodes])
            _check_nodes([node for node in nodes if node["Resources"].get("CPU")], out)
        except BaseException:
            self.close()
            raise

    def submit(self, job: Job) -> Future[str | None]:
        import ray

        outcome: Future[str | None] = Future()

        def forward(task: Future[str | None]) -> None:
            if error := task.exception():
                outcome.set_exception(WorkerLostError(type(error).__name__))
            else:
                outcome.set_result(task.result())

        task = ray.remote(**task_options(job, self._gpus))(attempt).remote(job)
        task.future().add_done_callback(forward)
        return outcome

    def close(self) -> None:
        """Leaves the cluster running, and ends this sweep's tasks."""
        import ray

        ray.shutdown()


def task_options(job: Job, share: float) -> dict[str, Any]:
    gpus = share * job.can_use_gpu
    return {
        "num_cpus": job.threads or 1,
        "num_gpus": gpus,
        # A process keeps the first GPU that it used, whichever Ray gives to its next task.
        "max_calls": 1 if gpus else 0,
        "max_retries": 0,  # the sweep does the retrying, so that it can count and report it
    }


def gpu_share(jobs: Sequence[Job], runs_per_gpu: int, nodes: Sequence[dict[str, float]]) -> float:
    """The fraction of a GPU that a run reserves. Raises if no node could ever start a run."""
    gpu = any(job.settings["device"] == "cuda" for job in jobs) or (
        any(job.can_use_gpu for job in jobs) and any(node.get("GPU") for node in nodes)
    )
    cores = max(job.threads or 1 for job in jobs)
    if not any(node.get("CPU", 0) >= cores and (node.get("GPU") or not gpu) for node in nodes):
        raise SignalryError(
            f"no node of the Ray cluster has what a run needs: {cores} CPU"
            f"{' and a GPU' * gpu}; add a node, or change the settings threads and device"
        )
    return gpu * (_GPU_PARTS // runs_per_gpu) / _GPU_PARTS


def _check_reachable(address: str) -> None:
    """Fails quickly on a wrong address, which Ray would keep retrying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port and parts.netloc == address):
            raise ValueError(address)
        with socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS) as peer:
            encrypted = os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true")
            if not (encrypted or _speaks_grpc(peer)):
                raise ConnectionError("another kind of server has that port, perhaps a dashboard")
    except ValueError:
        raise SignalryError(
            f"--ray {address!r:.60} should be HOST:PORT, as `ray start --head` prints it"
        ) from None
    except OSError as error:
        raise SignalryError(
            f"cannot reach a Ray cluster at {address}: {error.strerror or error}; check the "
            "address, or leave out --ray to use this machine"
        ) from error


def _speaks_grpc(peer: socket.socket) -> bool:
    """A server of HTTP/2 answers the preface with a frame of settings (RFC 9113, 3.4)."""
    peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    with peer.makefile("rb") as answer:
        return answer.read(4)[3:] == b"\x04"


def _check_nodes(nodes: Sequence[dict[str, Any]], out: Path) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def inspect(token: str, wanted: str) -> str | None:
        # Nested, so that Ray sends its code to nodes that may not have Signalry.
        try:
            found = version("signalry")
        except ImportError:
            found = None
        if found != wanted:
            return f"has {f'Signalry {found}' if found else 'no Signalry'}; install {wanted} there"
        if not Path(token).exists():
            return f"does not see {Path(token).parent}; --out must be a folder that all nodes share"
        return None

    out.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=out, prefix=".shared-") as token:
        tasks = [
            ray.remote(inspect)
            .options(
                num_cpus=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True),
            )
            .remote(token.name, version("signalry"))
            for node in nodes
        ]
        for node, problem in zip(nodes, ray.get(tasks), strict=True):
            if problem:
                raise SignalryError(f"the Ray node {node['NodeManagerAddress']} {problem}")
