"""How much memory the ranks of this host have between them."""

from contextlib import suppress

import psutil

from igl_dist.backends.cores import CGROUP


def host_memory() -> int:
    memory: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # A container's limit, if it has one.
        memory = min(memory, int((CGROUP / "memory.max").read_text()))
    return memory
