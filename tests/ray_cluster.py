"""A Ray cluster of two nodes on the loopback interface, each with one CPU.

It prints its address. The head is kept busy, so work goes to the other node. A line of input
kills that node and frees the head; the end of the input ends the cluster.
"""

import inspect
import sys

import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster
from ray.util.placement_group import placement_group, remove_placement_group


def main():
    answers, sys.stdout = sys.stdout, sys.stderr  # Ray prints its news of lost nodes
    # Even with usage statistics off, that server asks cloud providers' addresses where it is.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None
    has_tokens = "enable_token_auth" in inspect.signature(Cluster).parameters
    cluster = Cluster(**{"enable_token_auth": False} if has_tokens else {})
    common = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
    cluster.add_node(**common, include_dashboard=False, no_monitor=True, include_log_monitor=False)
    ray.init(cluster.address, log_to_driver=False)
    busy = placement_group([{"CPU": 1}])
    assert busy.wait(120)
    second = cluster.add_node(**common, include_log_monitor=False)
    print(cluster.address, file=answers, flush=True)
    if sys.stdin.readline():
        cluster.remove_node(second, allow_graceful=False)
        remove_placement_group(busy)
        print("killed", file=answers, flush=True)
        sys.stdin.read()
    ray.shutdown()
    cluster.shutdown()


if __name__ == "__main__":
    main()
