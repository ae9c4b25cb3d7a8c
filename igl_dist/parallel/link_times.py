"""How long NCCL expects an allreduce to take among H100s, on NVLink and with a 400 Gb/s adapter each.

The latencies and the protocols' shares of the bandwidth are those of NCCL's own cost model (its
`src/graph/tuning.cc`). The two bandwidths are what its maintainers give in nccl-tests issues 212 and 290.
"""

import math
from typing import NamedTuple

NVLINK_RATE, ADAPTER_RATE = 370e9, 46e9
# The most that the protocol LL carries on one host, on two, and on more.
LL_RATES = (141e9, 39e9, 20.4e9)
# Trees reach about this much of their rate at middling sizes, where alone they matter here.
TREE_SHARE = 0.6


class Method(NamedTuple):
    """An algorithm with one of the protocols LL, LL128 and Simple. Times are in microseconds."""

    start: float
    nvlink_hop: float
    network_hop: float
    share: float  # of the links' rate
    is_ll: bool = False


RINGS = (Method(6.6, 0.6, 2.7, 0.5, True), Method(14, 1.9, 4, 0.92), Method(8.4, 3.4, 14, 1))
TREES = (Method(6.8, 0.6, 5, 0.24, True), Method(14, 1.25, 8.5, 0.86), Method(8.4, 4, 14, 0.92))


def nccl_seconds(on_host: int, hosts: int, size: float) -> float:
    """The fastest method's time for `size` bytes among `on_host` GPUs of each host."""
    members = on_host * hosts
    if members == 1:
        return 0.0
    links = NVLINK_RATE if hosts == 1 else min(NVLINK_RATE, on_host * ADAPTER_RATE)

    def rate(method: Method) -> float:
        return min(links * method.share, LL_RATES[min(hosts, 3) - 1] if method.is_ll else math.inf)

    def ring(method: Method) -> float:
        hops = (members - hosts) * method.nvlink_hop + (hosts - 1) * method.network_hop
        return (method.start + 2 * hops) * 1e-6 + 2 * size * (1 - 1 / members) / rate(method)

    def tree(method: Method) -> float:
        hops = (on_host - 1) * method.nvlink_hop + math.log2(hosts) * method.network_hop
        return (method.start + 2 * hops) * 1e-6 + 2 * size / (rate(method) * TREE_SHARE)

    return min(*map(ring, RINGS), *map(tree, TREES))


def nccl_all_to_all_seconds(on_host: int, hosts: int, size: float) -> float:
    """Each GPU sends an equal part of `size` bytes to each. What leaves a host goes through its own adapter.

    NCCL has no model of this. The latency is taken to be that of the smallest allreduce.
    """
    within, between = size * (1 - 1 / on_host) / hosts, size * (1 - 1 / hosts)
    return nccl_seconds(on_host, hosts, 0) + max(within / NVLINK_RATE, between / ADAPTER_RATE)
